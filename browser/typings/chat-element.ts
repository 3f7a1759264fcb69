import type { SessionwireChat } from "../chat/element.js";
import type { ChatEvents, Flag, Props, TypedEventTarget } from "./elements.js";

export type ChatElement = TypedEventTarget<ChatEvents> & SessionwireChat;

type ChatProps = Props<SessionwireChat, ChatEvents> &
  Partial<Pick<SessionwireChat, "token" | "wire" | "upload" | "texts" | "open">> & {
    launcher?: Flag;
    conversations?: boolean | string;
    heading?: string;
    "remote-images"?: boolean | string;
    as?: "operator";
  };

declare global {
  interface HTMLElementTagNameMap {
    "sessionwire-chat": ChatElement;
  }
}

/** @ts-ignore Only some projects have React's types. */
declare module "react" {
  namespace JSX {
    interface IntrinsicElements {
      "sessionwire-chat": ChatProps;
    }
  }
}
