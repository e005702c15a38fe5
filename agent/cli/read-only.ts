export const READ_ONLY_HELP = 'receive everything and send nothing';
export const RENEW_HELP = 'read-only, but hand back the tokens that sites renew';
