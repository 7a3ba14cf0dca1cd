// Trains, streams and predicts, from the .proto files alone.
// With a server running: `npm install && npm start`. It reads SEPARATRIX_ADDRESS and
// SEPARATRIX_TOKEN.

import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import grpc from "@grpc/grpc-js";
import protoLoader from "@grpc/proto-loader";

const definition = protoLoader.loadSync(
  ["separatrix/v1/training.proto", "separatrix/v1/prediction.proto"],
  {
    includeDirs: [fileURLToPath(new URL("../../protos", import.meta.url))],
    longs: Number,
    enums: String,
    defaults: true,
  },
);
const { TrainingService, PredictionService } = grpc.loadPackageDefinition(definition).separatrix.v1;

const address = process.env.SEPARATRIX_ADDRESS || "127.0.0.1:50051";
const training = new TrainingService(address, grpc.credentials.createInsecure());
const prediction = new PredictionService(address, grpc.credentials.createInsecure());
const train = promisify(training.train.bind(training));
const predict = promisify(prediction.predict.bind(prediction));

const metadata = new grpc.Metadata();
if (process.env.SEPARATRIX_TOKEN) {
  metadata.set("authorization", `Bearer ${process.env.SEPARATRIX_TOKEN}`);
}

/** Rows of numbers as Features: little-endian float64, row after row. */
function packed(rows) {
  const numbers = rows.flat();
  const values = Buffer.alloc(8 * numbers.length);
  numbers.forEach((number, index) => values.writeDoubleLE(number, 8 * index));
  return { matrix: { rows: rows.length, columns: rows[0].length, values } };
}

const { job } = await train(
  {
    name: "node-points",
    algorithm: { perceptron: { trace: "TRACE_UPDATE" } },
    data: {
      features: packed([[3, 3], [4, 3], [1, 1]]),
      labels: { strings: ["yes", "yes", "no"] },
    },
    detach: true,
  },
  metadata,
);

for await (const { iteration, outcome } of training.streamIterations({ jobId: job.id }, metadata)) {
  if (iteration) {
    console.log(`update ${iteration.iteration}: w = (${iteration.weights}), b = ${iteration.bias}`);
  } else if (outcome.model) {
    console.log(`${outcome.name}:${outcome.model.version} ${outcome.model.stopReason}`);
  } else {
    throw new Error(outcome.failure?.message ?? outcome.state);
  }
}

const features = packed([[4, 4], [0, 0]]);
const { labels } = await predict({ model: "node-points", features }, metadata);
console.log(`predictions: ${labels.strings.join(", ")}`);
