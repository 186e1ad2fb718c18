// Drives planrun with the official TypeScript SDK, and prints what it saw. Arguments: node_modules, then a URL and a
// token, or a command.
import { createRequire } from "node:module";

const [modules, first, ...rest] = process.argv.slice(2);
const sdk = (path) => createRequire(`${modules}/`)(`@modelcontextprotocol/sdk/client/${path}.js`);
const transport = first.startsWith("http")
  ? new (sdk("streamableHttp").StreamableHTTPClientTransport)(new URL(first), {
      requestInit: { headers: { Authorization: `Bearer ${rest[0]}` } },
    })
  : new (sdk("stdio").StdioClientTransport)({ command: first, args: rest, env: process.env });
const client = new (sdk("index").Client)({ name: "test", version: "1" });
await client.connect(transport);

const call = async (name, args, options) =>
  JSON.parse((await client.callTool({ name, arguments: args }, undefined, options)).content[0].text);
const shell = (command) => ({ op: "do", op_id: "a", cap: "run_command", args: { command } });
const progress = [];
const ran = await call("run_plan", { plan: shell("echo hello") }, { onprogress: (each) => progress.push(each) });

const abort = new AbortController();
const onprogress = (each) => each.message.includes("a is running") && abort.abort();
await call("run_plan", { plan: shell("sleep 600"), run_id: "long" }, { signal: abort.signal, onprogress }).catch(() => {});
const aborted = await call("get_run", { run: "long", wait_ms: 50000 });

const tools = (await client.listTools()).tools.map((tool) => tool.name);
console.log(JSON.stringify({ tools, ran, progress, aborted }));
await client.close();
