import * as z from 'zod';

/** One line of user text. Control characters could inject terminal escapes, and PostgreSQL cannot store a NUL. */
export const Line = z
  .string()
  .max(200)
  .regex(/^\P{Cc}*$/u, 'Control characters are not allowed here; send one line of plain text.');

export const NameOrId = Line.min(1);
