import type * as z from 'zod';
import { ServiceError } from '../../shared/protocol/errors.ts';

// Within the limit on bytes, a client could still send tens of millions of tiny values or validation errors (D5).

/** A cookie is about a dozen values. */
const MAX_JSON_VALUES = 3_000_000;
const [QUOTE, BACKSLASH, COMMA, OPEN_LIST, OPEN_OBJECT] = [...'"\\,[{'].map((sign) => sign.charCodeAt(0));

export function checkValueCount(json: string): void {
  if (json.length < MAX_JSON_VALUES) return;
  let [values, inString] = [0, false];
  for (let at = 0; at < json.length; at++) {
    const sign = json.charCodeAt(at);
    if (sign === QUOTE) inString = !inString;
    else if (sign === BACKSLASH) at++;
    else if (!inString && (sign === COMMA || sign === OPEN_LIST || sign === OPEN_OBJECT)) values++;
  }
  if (values > MAX_JSON_VALUES)
    throw new ServiceError('too_large', 'The message holds over 3 million values; send it in parts.');
}

/** Makes zod stop at the first issue instead of listing them all. `z.validate` uses the same internal option. */
export const ABORT_EARLY = { abortEarly: true } as z.core.ParseContext<z.core.$ZodIssue>;
