// Reduces a tensor from Node.js, with nothing of Tenfold's but its .proto files.
// Usage: npm install && node reduce.mjs [HOST:PORT]
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import grpc from "@grpc/grpc-js";
import protoLoader from "@grpc/proto-loader";

const definition = protoLoader.loadSync("tenfold/v1/tenfold.proto", {
  includeDirs: [fileURLToPath(new URL("../../proto", import.meta.url))],
  enums: String,
  longs: Number,
});
const { TenfoldService } = grpc.loadPackageDefinition(definition).tenfold.v1;
const address = process.argv[2] ?? "127.0.0.1:50051";
const client = new TenfoldService(address, grpc.credentials.createInsecure());
const reduce = promisify(client.reduce).bind(client);

// Adding the first row from left to right in float32 gives 0. Its true sum is 1.
const elements = new Float32Array([1e8, 1, -1e8, 2, 3, 4]);

try {
  const { outputs } = await reduce({
    tensor: { dtype: "DTYPE_FLOAT32", shape: [2, 3], data: Buffer.from(elements.buffer) },
    spec: { ops: ["OP_SUM", "OP_MAX"], axes: { values: [1] } },
  });
  for (const { op, values } of outputs) {
    // The copy aligns the bytes, which may start anywhere in the reply.
    const numbers = new Float32Array(Uint8Array.from(values.data).buffer);
    console.log(op, JSON.stringify([...numbers]));
  }
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
} finally {
  client.close();
}
