export { useChat } from "./react/chat.js";
export { useForm } from "./react/form.js";
export { useSession, useStatus } from "./react/session.js";
