const MS_FROM_1601_TO_1970 = 11_644_473_600_000n;

/** Chrome counts microseconds since 1601. */
export const chromeTimeNow = () => (BigInt(Date.now()) + MS_FROM_1601_TO_1970) * 1000n;
