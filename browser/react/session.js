import { useCallback, useMemo, useSyncExternalStore } from "react";
import { emptyState } from "../core/patch.js";

/** @import { Session } from "../core/session.js" */
/** @import { State, StateWith } from "../core/types.js" */
/** @import { Wire } from "../core/wire.js" */

/**
 * A session's state, which renders the component again when it changes. With no session, as on a
 * server, it is the empty state.
 * @template [App={}]
 * @template [T=StateWith<App>]
 * @param {Session<App> | null | undefined} session
 * @param {(state: StateWith<App>) => T} [select] Picks a part, so that the others cause no render.
 * @returns {T}
 */
export function useSession(session, select = (state) => /** @type {T} */ (state)) {
  const subscribe = useCallback(
    (/** @type {() => void} */ changed) => session?.subscribe(changed) ?? (() => {}),
    [session],
  );
  const [now, onServer] = useMemo(() => {
    const empty = emptyState(session?.id ?? "");
    // React needs the same answer until something changes, even from a `select` that builds one.
    const memoized = (/** @type {() => State} */ read) => {
      /** @type {{state: State, selected: T} | undefined} */
      let last;
      return () => {
        const state = read();
        if (last?.state !== state)
          last = { state, selected: select(/** @type {StateWith<App>} */ (state)) };
        return last.selected;
      };
    };
    return [memoized(() => session?.state ?? empty), memoized(() => empty)];
  }, [session, select]);
  return useSyncExternalStore(subscribe, now, onServer);
}

/**
 * @param {Wire | null | undefined} wire
 * @returns {Wire["status"]}
 */
export function useStatus(wire) {
  const subscribe = useCallback(
    (/** @type {() => void} */ changed) => wire?.on("status", changed) ?? (() => {}),
    [wire],
  );
  const connecting = /** @returns {Wire["status"]} */ () => "connecting";
  return useSyncExternalStore(subscribe, () => wire?.status ?? connecting(), connecting);
}
