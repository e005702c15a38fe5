const FIRST_RETRY_MS = 150;
const MAX_RETRY_MS = 3000;

/** Keeps a socket open until the returned function is called. `open` makes each one and adds its own listeners. */
export function keepConnected(open: () => WebSocket): () => void {
  let socket: WebSocket;
  let timer: ReturnType<typeof setTimeout> | undefined;
  let delay = FIRST_RETRY_MS;
  let began = 0;
  const connect = () => {
    began = Date.now();
    socket = open();
    socket.addEventListener('close', retry);
  };
  const retry = () => {
    delay = Date.now() - began > MAX_RETRY_MS ? FIRST_RETRY_MS : Math.min(MAX_RETRY_MS, delay * 2);
    timer = setTimeout(connect, delay * (0.5 + Math.random() / 2));
  };
  connect();
  return () => {
    clearTimeout(timer);
    socket.removeEventListener('close', retry);
    socket.close();
  };
}
