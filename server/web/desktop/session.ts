import {
  DESKTOP_SUBPROTOCOL,
  DesktopMessage,
  type DesktopView,
  type ViewerMessage,
} from '../../../shared/protocol/desktop.ts';
import { api } from '../lib/api.ts';
import { Observable } from '../lib/observable.ts';
import { keepConnected } from '../lib/reconnect.ts';

/** The orb repeats its view every 2 seconds. */
const SILENCE_MS = 7000;

type SessionState =
  { is: 'waiting' } | { is: 'silent' } | { is: 'live'; view: DesktopView } | { is: 'ended'; reason: string };

/** One viewer's connection to a thread's Chrome. It reconnects by itself, unless the server has refused it. */
export class DesktopSession {
  readonly state = new Observable<SessionState>({ is: 'waiting' });
  canvas: HTMLCanvasElement | null = null;
  onClicked?: (takesText: boolean) => void;
  private socket?: WebSocket;
  private silence?: ReturnType<typeof setTimeout>;
  private isCopying = false;
  private drawing = Promise.resolve();

  constructor(
    private readonly threadId: string,
    private readonly linkToken?: string,
  ) {}

  /** Returns a function that stops the session. */
  start(): () => void {
    const stop = keepConnected(() => {
      const protocols = this.linkToken ? [DESKTOP_SUBPROTOCOL, this.linkToken] : [];
      const socket = new WebSocket(api.socketUrl(`/v1/threads/${this.threadId}/desktop`), protocols);
      socket.onclose = () => this.state.value.is !== 'ended' && this.state.set({ is: 'waiting' });
      socket.onmessage = ({ data }) => {
        this.watchForSilence();
        if (data instanceof Blob) return this.draw(data);
        const message = DesktopMessage.parse(JSON.parse(data));
        if (message.type === 'view') return this.state.set({ is: 'live', view: message });
        if (message.type === 'copied') return this.writeClipboard(message.text);
        if (message.type === 'clicked') return this.onClicked?.(message.takesText);
        if (['unavailable', 'internal', 'too_fast'].includes(message.code)) return;
        this.state.set({ is: 'ended', reason: message.message });
        stop();
      };
      this.socket = socket;
      return socket;
    });
    return stop;
  }

  readonly send = (message: ViewerMessage): void => {
    if (this.socket?.readyState === WebSocket.OPEN) this.socket.send(JSON.stringify(message));
  };

  /** Puts the page's selected text on this computer's clipboard. */
  copy(): void {
    this.isCopying = true;
    this.send({ type: 'copy' });
  }

  /** An orb must not write to the clipboard unasked. */
  private writeClipboard(text: string): void {
    if (this.isCopying && text) navigator.clipboard?.writeText(text).catch(() => {});
    this.isCopying = false;
  }

  private watchForSilence(): void {
    clearTimeout(this.silence);
    this.silence = setTimeout(() => this.state.value.is === 'live' && this.state.set({ is: 'silent' }), SILENCE_MS);
  }

  private draw(frame: Blob): void {
    const decoding = createImageBitmap(frame).catch(() => undefined);
    this.drawing = this.drawing.then(async () => {
      const [image, canvas] = [await decoding, this.canvas];
      if (image && canvas) {
        if (canvas.width !== image.width || canvas.height !== image.height) {
          [canvas.width, canvas.height] = [image.width, image.height];
          canvas.parentElement?.style.setProperty('--ratio', String(image.width / image.height));
        }
        canvas.getContext('bitmaprenderer')?.transferFromImageBitmap(image);
      }
      this.send({ type: 'seen' });
    });
  }
}
