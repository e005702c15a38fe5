import * as z from 'zod';

/** One line of a user's own words. Control characters could steer a terminal, and PostgreSQL cannot store a zero. */
export const Line = z
  .string()
  .max(200)
  .regex(/^\P{Cc}*$/u, 'Control characters are not allowed here; send one line of plain text.');

export const NameOrId = Line.min(1);
