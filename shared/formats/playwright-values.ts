import * as z from 'zod';

// Playwright's encoding of the values that JSON lacks, in `valueEncoded` and `keyEncoded`.

const CONSTANTS = {
  null: null,
  undefined,
  NaN: Number.NaN,
  Infinity: Number.POSITIVE_INFINITY,
  '-Infinity': Number.NEGATIVE_INFINITY,
  '-0': -0,
};
const ARRAYS = {
  i8: Int8Array,
  ui8: Uint8Array,
  ui8c: Uint8ClampedArray,
  i16: Int16Array,
  ui16: Uint16Array,
  i32: Int32Array,
  ui32: Uint32Array,
  f32: Float32Array,
  f64: Float64Array,
  bi64: BigInt64Array,
  bui64: BigUint64Array,
};
const keysOf = <T extends object>(table: T) => Object.keys(table) as (keyof T & string)[];

const Node = z
  .strictObject({
    v: z.enum(keysOf(CONSTANTS)),
    d: z.string(),
    bi: z.string(),
    r: z.object({ p: z.string(), f: z.string() }),
    e: z.object({ n: z.string(), m: z.string(), s: z.string() }),
    ta: z.object({ b: z.base64(), k: z.enum(keysOf(ARRAYS)) }),
    ab: z.object({ b: z.base64() }),
    ref: z.int(),
    // Containers as older releases write them.
    o: z.array(z.object({ k: z.string(), v: z.unknown() })),
    a: z.array(z.unknown()),
    id: z.int(),
  })
  .partial();

/** Decodes a value, or throws if the encoding is unknown. */
export function fromPlaywright(root: unknown): unknown {
  const containers = new Map<number, unknown>();
  const bytes = (text: string) => z.util.base64ToUint8Array(text).buffer;

  function container(type: unknown, members: unknown[], id = containers.size + 1): unknown {
    const made = { a: [], o: {}, m: new Map(), s: new Set() }[z.enum(['a', 'o', 'm', 's']).parse(type)];
    containers.set(id, made);
    for (let at = 0; at < members.length; at++) {
      const member = visit(members[at]);
      if (Array.isArray(made)) (made as unknown[]).push(member);
      else if (made instanceof Set) made.add(member);
      else if (made instanceof Map) made.set(member, visit(members[++at]));
      else Object.defineProperty(made, String(member), { value: visit(members[++at]), enumerable: true });
    }
    return made;
  }

  function visit(given: unknown): unknown {
    if (typeof given !== 'object' || given === null) return given;
    if (Array.isArray(given)) return container(given[0], given.slice(1));
    const { v, d, bi, r, e, ta, ab, ref, o, a, id } = Node.parse(given);
    if (v) return CONSTANTS[v];
    if (d) return new Date(d);
    if (bi) return BigInt(bi);
    if (r) return new RegExp(r.p, r.f);
    if (e) return Object.assign(new Error(e.m), { name: e.n, stack: e.s });
    if (ta) return new ARRAYS[ta.k](bytes(ta.b));
    if (ab) return bytes(ab.b);
    if (ref) return containers.get(ref);
    return o
      ? container(
          'o',
          o.flatMap(({ k, v }) => [k, v]),
          id,
        )
      : container(a && 'a', a ?? [], id);
  }

  return visit(root);
}

/** Encodes a value, or throws if Playwright has no encoding for its type. */
export function toPlaywright(root: unknown): unknown {
  const containers = new Map<object, number>();

  function visit(value: unknown): unknown {
    const constant = keysOf(CONSTANTS).find((name) => Object.is(CONSTANTS[name], value));
    if (constant) return { v: constant };
    if (typeof value === 'bigint') return { bi: String(value) };
    if (typeof value !== 'object' || value === null) return value;
    if (value instanceof Date) return { d: value.toISOString() };
    if (value instanceof RegExp) return { r: { p: value.source, f: value.flags } };
    if (value instanceof Error) return { e: { n: value.name, m: value.message, s: value.stack } };
    if (value instanceof ArrayBuffer) return { ab: { b: z.util.uint8ArrayToBase64(new Uint8Array(value)) } };
    const k = keysOf(ARRAYS).find((name) => value instanceof ARRAYS[name]);
    if (k && ArrayBuffer.isView(value))
      return { ta: { b: z.util.uint8ArrayToBase64(new Uint8Array(value.buffer)), k } };
    if (containers.has(value)) return { ref: containers.get(value) };
    containers.set(value, containers.size + 1);
    if (Array.isArray(value)) return ['a', ...value.map(visit)];
    if (value instanceof Map) return ['m', ...[...value].flat().map(visit)];
    if (value instanceof Set) return ['s', ...[...value].map(visit)];
    if (Object.getPrototypeOf(value) === Object.prototype) return ['o', ...Object.entries(value).flat().map(visit)];
    throw new TypeError('Playwright has no spelling for this type.');
  }

  return visit(root);
}
