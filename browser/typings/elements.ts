/** @ts-ignore Only some projects have React's types. */
import type { DetailedHTMLProps, HTMLAttributes } from "react";
import type { SessionwireError } from "../core/errors.js";

export interface ChatEvents {
  sessionchange: CustomEvent<{ session: string }>;
  toggle: CustomEvent<{ open: boolean }>;
}

export interface FormEvents {
  "sessionwire-error": CustomEvent<SessionwireError>;
}

export interface TypedEventTarget<Events> {
  addEventListener<Name extends keyof Events>(
    name: Name,
    listener: (event: Events[Name]) => void,
    options?: boolean | AddEventListenerOptions,
  ): void;
  removeEventListener<Name extends keyof Events>(
    name: Name,
    listener: (event: Events[Name]) => void,
    options?: boolean | EventListenerOptions,
  ): void;
}

/** An attribute that counts by being there. */
export type Flag = boolean | "";

/** What both elements take in JSX. React 19 listens to the event `name` with the prop `onname`. */
export type Props<Element, Events> = DetailedHTMLProps<HTMLAttributes<Element>, Element> & {
  [Name in keyof Events & string as `on${Name}`]?: (event: Events[Name]) => void;
} & { url?: string; session?: string; subject?: string; guest?: Flag; class?: string };
