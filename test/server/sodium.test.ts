import { randomBytes } from 'node:crypto';
import sodium from 'libsodium-wrappers';
import { expect, test } from 'vitest';
import { decrypt, encrypt, keyedHash } from '../../server/crypto/sodium.ts';

const key = randomBytes(32);
const PLACE = 'item é';

// One is so large that libsodium's memory has to grow, and a small one follows it.
test.each([0, 100, 40_000, 20_000_000, 7])(
  "X2: %i characters are sealed as libsodium's own wrappers do it",
  (length) => {
    const text = 'é'.repeat(length);
    const sealed = encrypt(key, text, 'utf8', PLACE);
    const [nonce, box] = [sealed.subarray(0, 24), sealed.subarray(24)];
    const opened = sodium.crypto_aead_xchacha20poly1305_ietf_decrypt(null, box, PLACE, nonce, key);
    expect(Buffer.from(text).equals(opened)).toBe(true);
    expect(decrypt(key, sealed, 'utf8', PLACE) === text).toBe(true);
    expect(keyedHash(key, text)).toBe(sodium.crypto_generichash(16, Buffer.from(text), key, 'base64'));
  },
);

test('X2: a record opens only whole, in its place and with its key', () => {
  const sealed = encrypt(key, 'secret', 'utf8', PLACE);
  const altered = [...sealed.keys()].flatMap((at) => [
    sealed.subarray(0, at),
    sealed.map((byte, index) => (index === at ? byte ^ 1 : byte)),
  ]);
  expect(altered.filter((bytes) => decrypt(key, bytes, 'utf8', PLACE) !== undefined)).toEqual([]);
  expect(decrypt(key, sealed, 'utf8', 'elsewhere')).toBeUndefined();
  expect(decrypt(randomBytes(32), sealed, 'utf8', PLACE)).toBeUndefined();
});

test('X2: no nonce is used twice, across refills of the pool', () => {
  const nonces = Array.from({ length: 2000 }, () => encrypt(key, '', 'utf8', PLACE).toString('hex', 0, 24));
  expect(new Set(nonces).size).toBe(nonces.length);
});
