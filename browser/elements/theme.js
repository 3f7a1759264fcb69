/** The `--sw-*` variables that both elements take, with their defaults. For a `:host` rule. */
export const THEME = `
  --accent: var(--sw-accent, light-dark(#4f46e5, #a5b4fc));
  --on-accent: var(--sw-on-accent, light-dark(#fff, #14162b));
  --background: var(--sw-background, light-dark(#fff, #16181d));
  --surface: var(--sw-surface, light-dark(#f3f4f7, #23262e));
  --text: var(--sw-text, light-dark(#1a1d24, #eceef2));
  --muted: var(--sw-muted, light-dark(#5b6270, #a3aab8));
  --border: var(--sw-border, light-dark(#dfe2e8, #363b46));
  --danger: var(--sw-danger, light-dark(#b42318, #fda29b));
  --radius: var(--sw-radius, 12px);
`;
