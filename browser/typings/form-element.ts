import type { SessionwireForm } from "../forms/element.js";
import type { Flag, FormEvents, Props, TypedEventTarget } from "./elements.js";

export type FormElement = TypedEventTarget<FormEvents> & SessionwireForm;

type FormProps = Props<SessionwireForm, FormEvents> &
  Partial<Pick<SessionwireForm, "token" | "wire" | "form" | "schema" | "texts">> & {
    "form-id"?: string;
    "form-type"?: string;
    readonly?: Flag;
  };

declare global {
  interface HTMLElementTagNameMap {
    "sessionwire-form": FormElement;
  }
}

/** @ts-ignore Only some projects have React's types. */
declare module "react" {
  namespace JSX {
    interface IntrinsicElements {
      "sessionwire-form": FormProps;
    }
  }
}
