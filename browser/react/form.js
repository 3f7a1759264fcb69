import { useEffect, useRef, useState } from "react";
import { lookup } from "../core/patch.js";
import { bindForm } from "../forms/binding.js";
import { useSession } from "./session.js";

/** @import { SessionwireError } from "../core/errors.js" */
/** @import { Form } from "../core/session.js" */
/** @import { Data, FormState } from "../core/types.js" */
/** @import { Options } from "../forms/page.js" */

/**
 * Binds the `<form>` that gets `ref`, whose inputs are matched to fields by `name`.
 * @param {Form | null | undefined} form From `session.form(id)`.
 * @param {Options & {formType?: string, schema?: Data}} [options] With either of these two, it
 *   starts the form. The others are `bindForm`'s, and `texts` is read once.
 * @returns {{ref: (element: HTMLFormElement | null) => void, state: FormState | undefined, error: SessionwireError | undefined}}
 *   `error` says why starting was refused.
 */
export function useForm(form, options = {}) {
  // Each call of `session.form(id)` makes a new handle, and each render makes new options.
  const { session, id = "" } = form ?? {};
  const { schema, formType = schema && id, readonly, presence } = options;
  const schemaJson = JSON.stringify(schema);
  const texts = useRef(options.texts);
  const [element, ref] = useState(/** @type {HTMLFormElement | null} */ (null));
  const [error, setError] = useState(/** @type {SessionwireError | undefined} */ (undefined));

  useEffect(() => {
    if (!session || !formType || readonly) return undefined;
    let isCurrent = true;
    const start = () =>
      session
        .form(id)
        .start(formType, schemaJson && JSON.parse(schemaJson))
        .catch((refusal) => isCurrent && setError(refusal));
    start();
    const stop = session.on("session-cleared", start);
    return () => {
      isCurrent = false;
      stop();
      setError(undefined);
    };
  }, [session, id, formType, schemaJson, readonly]);

  useEffect(() => {
    if (!element || !session) return undefined;
    return bindForm(element, session.form(id), { readonly, presence, texts: texts.current });
  }, [element, session, id, readonly, presence]);

  return { ref, state: useSession(session, (state) => lookup(state.forms, [id])), error };
}
