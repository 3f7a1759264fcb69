import type { Data, Member, Message, Refusal, SessionEvent, Step } from "../core/types.js";

type ForStaff = { audience?: "staff" };
type OfMessage = { messageId: string } & ForStaff;
/** The edit of an archived message, which the event's own patch can't reach. */
type Edit = OfMessage & { message?: Message; patch?: Step[] };
type OfForm = { formId: string };
type OfComponent = { componentId: string };
type Keys = { keys: string[] };
type Nothing = Record<never, never>;

/** The `data` of each built-in event. */
export interface EventData {
  "message-added": OfMessage;
  "message-appended": OfMessage;
  "message-updated": Edit;
  "message-reacted": Edit;
  "message-responded": OfMessage & { partId: string };
  "message-ended": { messageIds: string[]; status: Exclude<Message["status"], "streaming"> };
  "message-retried": OfMessage;
  "message-switched": OfMessage & { version: number };
  "message-removed": OfMessage;
  "context-updated": Keys & ForStaff;
  "preferences-updated": Keys;
  "session-updated": Keys;
  "session-cleared": Nothing;
  "session-scrubbed": Nothing;
  "session-timeout": { sessionId: string; duration: number };
  "component-registered": OfComponent;
  "component-state-updated": OfComponent & Keys;
  "component-interaction": OfComponent & { type: string };
  "component-cleaned-up": OfComponent;
  "form-started": OfForm;
  "form-progress": OfForm & { field?: string; completion: number };
  "form-submitted": OfForm;
  "form-rejected": OfForm & { fields: string[] };
  "form-completed": OfForm;
  "form-failed": OfForm;
  "form-cleaned-up": OfForm;
  "agent-activated": { agent: string; previousAgent?: string };
  "command-recorded": { agent: string; command: string; success: boolean };
  "command-undone": { agent: string; command: string };
  "job-failed": { name: string; seq: number; queue: string };
  "feature-hidden": { name: string };
  hidden: Nothing;
}

/** An event of a feature or a timer has the app's own `data`. */
export type EventOf<Name extends string> = Omit<SessionEvent, "name" | "data"> & {
  name: Name;
  data: Name extends keyof EventData ? EventData[Name] : Data;
};

/** The events that the client itself fires. */
interface ClientEvents {
  "*": SessionEvent;
  status: "loading" | "stored" | "live" | "ended";
  /** It caught up: by the missed events if `resumed`, or else by a snapshot. */
  ready: { resumed: boolean };
  /** A write failed for good, and has left the state. */
  refused: Refusal;
  unsent: number;
  presence: Record<string, Member>;
}

export type EventName =
  keyof ClientEvents | keyof EventData | `timer-${string}` | `${string}.${string}`;

type BuiltIn =
  | ("message" | "session" | "context" | "preferences")
  | ("form" | "component" | "agent" | "command" | "timer");

/** Only a feature's op has an event of the same name. */
export type NoBuiltInOp<Name> = Name extends `${BuiltIn}.${string}` ? never : Name;

export type ListenerValue<Name extends EventName> = Name extends keyof ClientEvents
  ? ClientEvents[Name]
  : EventOf<Name>;
