// A Socket.IO server that relays each op to its room and acknowledges it. It keeps two minutes of
// events in memory for clients that come back, and nothing on disk.
// Tuned as https://socket.io/docs/v4/performance-tuning advises: `ws` finds its native add-ons,
// bufferutil and utf-8-validate, and each connection's first request is dropped.

import { createServer } from "node:http";
import { Server } from "socket.io";

const http = createServer();
const io = new Server(http, {
  connectionStateRecovery: {},
  transports: ["websocket"],
  perMessageDeflate: false,
  serveClient: false,
});

io.engine.on("connection", (connection) => {
  connection.request = null;
});

io.on("connection", (socket) => {
  socket.join(socket.handshake.auth.session);
  socket.on("op", (op, acknowledge) => {
    io.to(op.session).emit("event", op);
    acknowledge();
  });
});

http.listen(0, "127.0.0.1", () => {
  const { port } = /** @type {import("node:net").AddressInfo} */ (http.address());
  console.log(`http://127.0.0.1:${port}`);
});
