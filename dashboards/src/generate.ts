// usage: node generate.js DIR    Writes DIR/grafana/*.json and DIR/prometheus/recording.yml.

import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { stringify } from "yaml";
import { build } from "./board.js";
import { fleet, recordedFleet } from "./fleet.js";
import { host } from "./host.js";
import { memory } from "./memory.js";
import { recordingRules } from "./recording.js";
import { workloads } from "./workloads.js";

function write(name: string, text: string): void {
  const path = join(process.argv[2], name);
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text);
}

for (const board of [fleet, recordedFleet, host, memory, workloads]) {
  write(`grafana/${board.uid}.json`, `${JSON.stringify(build(board), null, 2)}\n`);
}
write(
  "prometheus/recording.yml",
  "# Generated from src/recording.ts by `npm run generate`.\n" +
    stringify(recordingRules(), { lineWidth: 0 }),
);
