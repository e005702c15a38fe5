import * as z from 'zod';

/** Every error that the service reports, with its HTTP status. */
export const ERROR_STATUS = {
  bad_request: 400,
  protocol_mismatch: 400,
  unauthorized: 401,
  /** The only error on which an orb wipes itself (X4). An unknown token gives `unauthorized` instead. */
  token_revoked: 401,
  forbidden: 403,
  not_found: 404,
  name_taken: 409,
  profile_in_use: 409,
  profile_clearing: 409,
  profile_not_multiplayer: 409,
  orb_was_shared: 409,
  too_large: 413,
  too_fast: 429,
  internal: 500,
  unavailable: 503,
} as const;

export type ErrorCode = keyof typeof ERROR_STATUS;
export const ErrorCode = z.enum(Object.keys(ERROR_STATUS) as ErrorCode[]);

export const ErrorBody = z.object({ error: z.object({ code: ErrorCode, message: z.string() }) });

/** An error whose message is one sentence for the user, with the cause and the next step. */
export class ServiceError extends Error {
  constructor(
    readonly code: ErrorCode,
    message: string,
  ) {
    super(message);
  }
}
