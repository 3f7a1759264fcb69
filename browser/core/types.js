/**
 * @typedef {Record<string, any>} Data
 * @typedef {(string | number)[]} Path
 * @typedef {[kind: "set" | "add" | "del", path: Path, value?: any]} Step
 * @typedef {{seq: number, at: number}} Position
 * @typedef {"user" | "staff"} Audience
 * @typedef {{expect?: [Path, any][]}} Guard The write is a `conflict` unless these all hold.
 * @typedef {{session: string, id: string, seq: number, duplicate?: boolean}} Ack
 * @typedef {import("../typings/parts.js").Part} Part
 * @typedef {{id: string, type: string} & Data} AnyPart Also one of a type that is not declared.
 * @typedef {{sub: string, role: string, data: any}} Member
 */

/**
 * The state with the keys of an app's features.
 * @template App
 * @typedef {State & Omit<App, keyof State>} StateWith
 */

/**
 * `predict` changes a draft of the state as the op will, and that shows until the op is answered.
 * Write JSON values, and test for a key with `in`, as a draft's objects have no methods. A
 * prediction that throws changes nothing.
 * @template [App={}]
 * @typedef {Guard & {predict?: (state: StateWith<App>) => void}} OpOptions
 */

/**
 * @typedef {object} Message
 * @property {string} id
 * @property {"user" | "assistant" | "system" | "component"} type
 * @property {any} content Text, or a component's `{type, summary?, componentId?}`.
 * @property {number} timestamp
 * @property {"streaming" | "waiting" | "done" | "cancelled" | "failed" | "interrupted"} status
 * @property {string} [by]
 * @property {string} [replyTo]
 * @property {"staff"} [audience] It is a note.
 * @property {string} [after] The id of the message that a note follows.
 * @property {Part[]} [parts]
 * @property {Data} [metadata]
 * @property {Data} [reactions]
 * @property {number} [editedAt]
 * @property {number} [version] The current one, counted from 1.
 * @property {number} [versions]
 * @property {{version: number, part: import("../typings/parts.js").PartOf<"tool">}[]} [earlierTools] Approved in its other versions.
 * @property {true} [pending] It is this browser's, and the server doesn't have it yet.
 */

/**
 * @typedef {object} FormState
 * @property {string} id
 * @property {string} formType
 * @property {Data} schema
 * @property {"open" | "submitted" | "completed"} status
 * @property {Data} data
 * @property {{errors: Record<string, string>, warnings: Record<string, string>, touched: string[]}} validation
 * @property {{requiredFields: string[], completedFields: string[], completion: number, currentStep: number, totalSteps: number}} progress
 * @property {{attempts: number, lastAttempt?: number, success?: boolean, result?: any}} submission
 * @property {number} startedAt
 * @property {number} lastUpdatedAt
 * @property {Record<string, string[]>} [rows] The ids of lists' rows. Read them with `form.rowIds`.
 * @property {Record<string, "changed" | "unused" | "cleared">} [review] Fields to look at again.
 * @property {Data} [alsoSensitive] A schema with the marks that `schema` doesn't show.
 * @property {string[]} [pending] The fields with edits that the server doesn't have yet.
 * @property {string[]} [unstored] Those whose edits would end with this page, and "" for a submit.
 * @property {string[]} [withheld] The sensitive fields that a stored copy lacks, with ids for rows.
 * @property {boolean} [queued] This browser has submitted it, and the server has yet to answer.
 * @property {boolean} [pendingStep] The server doesn't have the `currentStep` yet.
 */

/**
 * @typedef {object} ComponentState
 * @property {string} id
 * @property {string} type
 * @property {Data} state
 * @property {{type: string, timestamp: number, data?: any}[]} interactions
 * @property {{interactionCount: number, errorCount: number, renderTime?: number}} metrics
 */

/**
 * Never changed in place: a new state shares every part that stayed the same.
 * @typedef {object} State
 * @property {string} id
 * @property {"active" | "idle"} status
 * @property {Message[]} messages
 * @property {{messageCount: number, title?: string, labels?: string[], assignee?: string} & Data} metadata
 * @property {Data} context
 * @property {Record<string, FormState>} forms
 * @property {Record<string, ComponentState>} components
 * @property {Data} preferences
 * @property {Data} workflow
 * @property {Data} [staffContext] Only staff get it.
 * @property {{notes?: Message[], parts?: Record<string, Part[]>} & Data} [staff] Only staff have it.
 */

/**
 * @typedef {{session: string, seq: number, at: number, name: string, id?: string, by?: string, data: Data, patch: Step[]}} SessionEvent
 * @typedef {{session: string, seq: number, at: number, status: string, title: string, labels: string[], assignee?: string, messageCount: number, lastMessage?: {type: Message["type"], by?: string, text: string}, unread: number, waiting?: boolean, streaming: boolean, forms: Record<string, number>, sessionType: string, currentAgent?: string}} Summary
 * @typedef {{session: string, op: string, args: Data, error: import("./errors.js").SessionwireError}} Refusal
 */

/**
 * Where unsent ops and copies of sessions are kept.
 * @typedef {object} Storage
 * @property {(prefix: string) => Promise<[string, string][]>} read Every entry whose key starts so.
 * @property {(changes: [string, string | null][]) => Promise<void>} write Null deletes. Calls take
 *   effect in order.
 */

export {};
