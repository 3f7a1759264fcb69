// A client's first frame names its room. Each later one goes to that room unread, and is
// acknowledged. As its README advises, `ws` has its native add-ons and doesn't compress.

import { WebSocketServer } from "ws";

const AS_TEXT = { binary: false };

/** @type {Map<string, Set<import("ws").WebSocket>>} */
const rooms = new Map();
const server = new WebSocketServer({ host: "127.0.0.1", port: 0, perMessageDeflate: false });

server.on("connection", (socket) => {
  socket.once("message", (name) => {
    const room = rooms.get(String(name)) ?? new Set();
    rooms.set(String(name), room.add(socket));
    socket.on("close", () => room.delete(socket));
    socket.on("error", () => socket.terminate());
    socket.on("message", (op) => {
      for (const member of room) member.send(op, AS_TEXT);
      socket.send("ack");
    });
    socket.send("joined");
  });
});

server.on("listening", () => {
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  console.log(`http://127.0.0.1:${port}`);
});
