export type { CreatedToken, CreatedUser, Me, NewToken, Settings, Token } from '../protocol/accounts.ts';
export { type ErrorCode, ServiceError } from '../protocol/errors.ts';
export type { LogEntry, NewProfile, Profile, ProfilePatch, SiteSummary } from '../protocol/profiles.ts';
export type { SignInRequest } from '../protocol/requests.ts';
export type { Suggestion, SuggestionAnswer } from '../protocol/suggestions.ts';
export type { CreatedThread, Link, NewThread, Thread, ThreadPatch } from '../protocol/threads.ts';
export { kindOfToken } from '../protocol/token-kinds.ts';
export { Client } from './client.ts';
export type { ClientOptions } from './requester.ts';
