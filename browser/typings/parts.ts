// What JSDoc can't say is in this folder. None of it runs.

interface BasePart {
  id: string;
  audience?: "user" | "staff";
  /** For a staff part, the id of the users' part that it follows. */
  after?: string;
  /** For a staff part, how many code points of the text that it follows were written by then. */
  textOffset?: number;
}

/** The keys of a part that can await an answer. */
interface Question {
  approval?: "user" | "staff";
  response?: unknown;
  reason?: string;
  respondedBy?: string;
}

declare global {
  /** The keys of each type of part. An app declares this interface again to add its own types. */
  interface SessionwireParts {
    text: { text: string };
    reasoning: { text: string };
    file: { url: string; mediaType: string; filename?: string; size?: number };
    tool: Question & {
      name: string;
      state: "running" | "awaiting" | "responded" | "done" | "failed";
      input?: any;
      output?: any;
      error?: string;
      runsOn?: "client";
      /** The model's id for the call, where that isn't the part's. */
      callId?: string;
      /** The calls of one response of a model share it. */
      round?: string;
      /** What an AG-UI agent asks. */
      interrupt?: { message?: string; responseSchema?: Record<string, any> } & Record<string, any>;
    };
  }
}

type PartType = keyof SessionwireParts;

export type PartOf<Type extends PartType> = Type extends PartType
  ? { type: Type } & BasePart & SessionwireParts[Type]
  : never;

export type Part = PartOf<PartType>;

/** A part to write. One of a type that isn't declared may have any keys. */
export type NewPart<Type extends string> = { type: Type } & (Type extends PartType
  ? PartOf<Type>
  : BasePart & { type: Type; [key: string]: any });
