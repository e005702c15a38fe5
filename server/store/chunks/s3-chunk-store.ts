import { NoSuchKey, paginateListObjectsV2, S3 } from '@aws-sdk/client-s3';
import pMap from 'p-map';
import { ServiceError } from '../../../shared/protocol/errors.ts';
import type { ChunkStore } from './chunk-store.ts';

export interface S3Settings {
  bucket: string;
  /** For a service other than Amazon's own. */
  endpoint?: string;
  region: string;
}

function unavailable(error: unknown): never {
  const cause = error instanceof Error && ('code' in error ? error.code : error.name);
  throw new ServiceError(
    'unavailable',
    `The server cannot use its S3 bucket (${cause}); check the bucket and its credentials.`,
  );
}

/** The SDK finds its credentials in the usual AWS variables and files. */
export class S3ChunkStore implements ChunkStore {
  private readonly client: S3;
  private readonly bucket: string;

  constructor({ bucket, ...connection }: S3Settings) {
    this.bucket = bucket;
    this.client = new S3({
      ...connection,
      forcePathStyle: !!connection.endpoint,
      // Some S3-compatible services lack the newer checksums, and a chunk has its own authentication tag.
      requestChecksumCalculation: 'WHEN_REQUIRED',
      responseChecksumValidation: 'WHEN_REQUIRED',
      requestHandler: { connectionTimeout: 10_000, socketTimeout: 60_000 },
    });
  }

  async put(profileId: string, name: string, bytes: Buffer): Promise<void> {
    await this.client.putObject({ ...this.address(profileId, name), Body: bytes }).catch(unavailable);
  }

  async get(profileId: string, name: string, maxBytes: number): Promise<Buffer | undefined> {
    try {
      const { Body } = await this.client.getObject(this.address(profileId, name));
      return Body && Buffer.from(await Body.transformToByteArray()).subarray(0, maxBytes);
    } catch (error) {
      return error instanceof NoSuchKey ? undefined : unavailable(error);
    }
  }

  async delete(profileId: string, name: string): Promise<void> {
    await this.client.deleteObject(this.address(profileId, name)).catch(unavailable);
  }

  async names(profileId: string): Promise<string[]> {
    const { Bucket, Key: Prefix } = this.address(profileId, '');
    const names: string[] = [];
    try {
      for await (const { Contents = [] } of paginateListObjectsV2({ client: this.client }, { Bucket, Prefix })) {
        names.push(...Contents.flatMap(({ Key }) => Key?.slice(Prefix.length) || []));
      }
    } catch (error) {
      unavailable(error);
    }
    return names;
  }

  async erase(profileId: string): Promise<void> {
    await pMap(await this.names(profileId), (name) => this.delete(profileId, name), { concurrency: 16 });
  }

  private address(profileId: string, name: string) {
    return { Bucket: this.bucket, Key: `${profileId}/${name}` };
  }
}
