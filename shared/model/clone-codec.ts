export interface Encoded {
  /** Ready for `JSON.stringify` once the promises in `blobs` have resolved. */
  tree: unknown;
  blobs: Promise<void>[];
  /** False if the value holds something that cannot leave the browser, such as a CryptoKey. */
  isPortable: boolean;
}

/**
 * Structured-clone values as JSON. What JSON has stays as it is, so that a token is still found by its field's name;
 * anything else becomes `{"$": type, "v": content}`. Equal values give equal text.
 *
 * This function is also sent to pages as text, so it can use nothing from outside itself.
 */
export function cloneCodec() {
  const VIEWS = /^(?:(?:Big)?(?:Ui|I)nt\d+(?:Clamped)?Array|Float\d+Array|DataView)$/;
  const ERRORS = /^(?:Eval|Range|Reference|Syntax|Type|URI)?Error$/;
  const builtIn = (name: string) => (globalThis as unknown as Record<string, new (from: unknown) => object>)[name];
  const toBase64 = (bytes: Uint8Array) => btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(''));
  const fromBase64 = (text: string) => Uint8Array.from(atob(text), (character) => character.charCodeAt(0));

  /** Throws a RangeError as soon as the text is known to be longer than `limit`. */
  function encode(root: unknown, limit: number): Encoded {
    const encoded: Encoded = { tree: null, blobs: [], isPortable: true };
    const seen = new Map<object, number>();
    let left = limit;
    const spend = (size: number) => {
      left -= size;
      if (left < 0) throw new RangeError('The value is too large.');
    };
    const bytes = (view: Uint8Array) => spend(view.length) ?? toBase64(view);

    function visit(value: unknown): unknown {
      spend(typeof value === 'string' ? value.length : 1);
      if (value === undefined) return { $: 'undefined' };
      if (typeof value === 'bigint') return { $: 'bigint', v: String(value) };
      if (Object.is(value, -0)) return { $: 'number', v: '-0' };
      if (typeof value === 'number' && !Number.isFinite(value)) return { $: 'number', v: String(value) };
      if (typeof value !== 'object' || value === null) return value;
      if (seen.has(value)) return { $: 'seen', v: seen.get(value) };
      seen.set(value, seen.size);

      const $ = Object.prototype.toString.call(value).slice(8, -1);
      if (Array.isArray(value)) return Array.from(value, visit);
      if ($ === 'Object') {
        const fields = Object.fromEntries(Object.entries(value).map(([name, field]) => [name, visit(field)]));
        return '$' in fields ? { $, v: fields } : fields;
      }
      if (value instanceof Date) return { $, v: String(value.getTime()) };
      if (value instanceof RegExp) return { $, v: [value.source, value.flags] };
      if (value instanceof Map) return { $, v: Array.from(value, (pair) => pair.map(visit)) };
      if (value instanceof Set) return { $, v: Array.from(value, visit) };
      if (value instanceof ArrayBuffer) return { $, v: bytes(new Uint8Array(value)) };
      if (ArrayBuffer.isView(value))
        return { $, v: bytes(new Uint8Array(value.buffer, value.byteOffset, value.byteLength)) };
      if ($ === 'Error' && value instanceof Error) return { $, v: [value.name, value.message, value.stack ?? ''] };
      if (/^(?:String|Number|Boolean|BigInt)$/.test($)) return { $: 'boxed', v: visit(value.valueOf()) };
      if (value instanceof Blob) {
        spend(value.size);
        const v = [value.type, '', ...(value instanceof File ? [value.name, String(value.lastModified)] : [])];
        encoded.blobs.push(
          value.arrayBuffer().then((content) => void v.splice(1, 1, toBase64(new Uint8Array(content)))),
        );
        return { $, v };
      }
      encoded.isPortable = false;
      return { $ };
    }

    encoded.tree = visit(root);
    return encoded;
  }

  function decode(text: string): unknown {
    const seen: unknown[] = [];
    const keep = <T>(value: T): T => {
      seen.push(value);
      return value;
    };
    const objectOf = (fields: object) => {
      const object = keep({});
      for (const [name, field] of Object.entries(fields)) {
        Object.defineProperty(object, name, {
          value: visit(field),
          enumerable: true,
          writable: true,
          configurable: true,
        });
      }
      return object;
    };

    function visit(node: unknown): unknown {
      if (typeof node !== 'object' || node === null) return node;
      if (Array.isArray(node)) {
        const array = keep<unknown[]>([]);
        for (const member of node) array.push(visit(member));
        return array;
      }
      if (!('$' in node)) return objectOf(node);
      const { $, v } = node as { $: string; v: never };
      const [first = '', second = '', third = '', fourth = '']: string[] = Array.isArray(v) ? v : [];
      if ($ === 'undefined') return undefined;
      if ($ === 'bigint') return BigInt(v);
      if ($ === 'number') return Number(v);
      if ($ === 'seen') return seen[v];
      if ($ === 'Object') return objectOf(v);
      if ($ === 'Date') return keep(new Date(Number(v)));
      if ($ === 'RegExp') return keep(new RegExp(first, second));
      if ($ === 'ArrayBuffer') return keep(fromBase64(v).buffer);
      if ($ === 'boxed') return keep(Object(visit(v)));
      if ($ === 'Blob') return keep(new Blob([fromBase64(second)], { type: first }));
      if ($ === 'File')
        return keep(new File([fromBase64(second)], third, { type: first, lastModified: Number(fourth) }));
      if ($ === 'Map' || $ === 'Set') {
        const members = keep($ === 'Map' ? new Map() : new Set());
        for (const member of v as [unknown, unknown][]) {
          members instanceof Map ? members.set(visit(member[0]), visit(member[1])) : members.add(visit(member));
        }
        return members;
      }
      const Type = builtIn($ === 'Error' && ERRORS.test(first) ? first : $);
      if (Type && $ === 'Error') return keep(Object.defineProperty(new Type(second), 'stack', { value: third }));
      if (Type && VIEWS.test($)) return keep(new Type(fromBase64(v).buffer));
      throw new TypeError('The value has a type that cannot be restored.');
    }

    return visit(JSON.parse(text));
  }

  return { encode, decode };
}

export type CloneCodec = ReturnType<typeof cloneCodec>;
