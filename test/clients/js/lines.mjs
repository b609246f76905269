// How a Go test talks to a script. Each line of stdin, {"method": "callTool", "args": [...]}, is a
// call. Each line of stdout is one of:
//
//   {"result": ...} or {"error": "..."}   for each call in turn
//   {"event": {"method", "params"}}       something that happened meanwhile
import { createInterface } from "node:readline";

const print = (message) => console.log(JSON.stringify(message));

export const report = async ({ method, params }) => print({ event: { method, params } });

export async function answer(action) {
  try {
    print({ result: (await action()) ?? null });
  } catch (error) {
    print({ error: String(error) });
  }
}

// Calls methods of the target until stdin ends.
export async function serve(target) {
  for await (const line of createInterface({ input: process.stdin })) {
    const { method, args } = JSON.parse(line);
    await answer(() => target[method](...(args ?? [])));
  }
}
