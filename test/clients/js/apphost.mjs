// Lets a Go test act as a host with MCP Apps, and as the person in front of it. The page runs in a sandboxed
// frame of headless Chromium, under the specification's default CSP and the official host bridge.
//
//   node apphost.mjs '{"chromium": "/usr/bin/chromium"}'
import axe from "axe-core";
import { build } from "esbuild";
import { chromium } from "playwright-core";
import { serve } from "./lines.mjs";

const policy =
  "default-src 'none'; script-src 'self' 'unsafe-inline'; style-src 'self' 'unsafe-inline'; " +
  "img-src 'self' data:; media-src 'self' data:; connect-src 'none'";

const bridge = await build({
  stdin: { contents: `export * from "@modelcontextprotocol/ext-apps/app-bridge";`, resolveDir: process.cwd() },
  bundle: true,
  globalName: "apps",
  write: false,
});
const browser = await chromium.launch({
  executablePath: JSON.parse(process.argv[2]).chromium,
  args: ["--host-resolver-rules=MAP * ~NOTFOUND"],
});
const page = await browser.newPage({ deviceScaleFactor: 1.5 });
page.setDefaultTimeout(60_000);
await page.setContent(`<!doctype html><body style="margin: 0">`);
await page.addScriptTag({ content: bridge.outputFiles[0].text });

const faults = [];
page.on("request", (request) => faults.push(`a request for ${request.url()}`));
page.on("pageerror", (error) => faults.push(String(error)));
page.on("dialog", (dialog) => faults.push(`a dialog: ${dialog.message()}`));
page.on("console", (message) => message.type() === "error" && faults.push(message.text()));

const app = page.frameLocator("iframe");
const main = app.locator("main");

async function mount({ html, result, canDownload }) {
  await window.host?.teardownResource({});
  await window.host?.close();
  const frame = document.createElement("iframe");
  frame.sandbox = "allow-scripts";
  frame.style = "display: block; width: 100%; border: 0";
  document.body.replaceChildren(frame);
  const capabilities = canDownload ? { downloadFile: {} } : {};
  const context = { hostContext: { theme: "light" } };
  const host = new window.apps.AppBridge(null, { name: "test", version: "1" }, capabilities, context);
  window.host = host;
  window.saved = new Promise((resolve) => {
    host.ondownloadfile = async ({ contents }) => {
      resolve(contents[0].resource);
      return {};
    };
  });
  host.onsizechange = ({ height }) => (frame.style.height = `${height}px`);
  const initialized = new Promise((resolve) => (host.oninitialized = resolve));
  await host.connect(new window.apps.PostMessageTransport(frame.contentWindow, frame.contentWindow));
  frame.srcdoc = html;
  await initialized;
  await host.sendToolInput({ arguments: {} });
  await host.sendToolResult(result);
}

// Waits until the frame has the width, the theme and the height that the page asks for.
async function settle(_, { width, theme }) {
  const root = document.documentElement;
  const isSettled = () =>
    innerWidth === width && root.dataset.theme === theme && Math.abs(innerHeight - document.body.offsetHeight) <= 1;
  for (let frames = 0, calm = 0; calm < 2; frames++) {
    if (frames > 1000) throw new Error("the page does not settle");
    await new Promise(requestAnimationFrame);
    calm = isSettled() ? calm + 1 : 0;
  }
}

function measure() {
  const area = document.querySelector("svg").getBoundingClientRect();
  const texts = area.width ? [...document.querySelectorAll("svg text")] : [];
  const boxes = new Map(texts.map((text) => [text, text.getBoundingClientRect()]));
  const within = (box) =>
    box.left >= area.left - 2 && box.right <= area.right + 2 && box.top >= area.top - 3 && box.bottom <= area.bottom + 3;
  // A text's box is taller than its letters.
  const crosses = (a, b) => a.left < b.right - 1 && b.left < a.right - 1 && a.top < b.bottom - 6 && b.top < a.bottom - 6;
  const level = texts.filter((text) => !text.hasAttribute("transform"));
  const isOverlapped = (text) => level.some((other) => other !== text && crosses(boxes.get(text), boxes.get(other)));
  return {
    width: document.documentElement.scrollWidth,
    height: document.body.offsetHeight,
    background: getComputedStyle(document.body).backgroundColor,
    outside: texts.filter((text) => !within(boxes.get(text))).map((text) => text.textContent),
    overlapping: level.filter(isOverlapped).map((text) => text.textContent),
  };
}

const tip = () => app.locator("#tip").locator("strong, span, b").allTextContents();

await serve({
  async show(html, result, canDownload) {
    const guarded = html.replace("<head>", `<head><meta http-equiv="Content-Security-Policy" content="${policy}">`);
    await page.evaluate(mount, { html: guarded, result, canDownload });
    await app.getByText("Loading…").waitFor({ state: "detached" });
  },
  async look(width, theme, path) {
    await page.setViewportSize({ width, height: 800 });
    await page.evaluate((theme) => window.host.setHostContext({ theme }), theme);
    await main.evaluate(settle, { width, theme });
    const look = await main.evaluate(measure);
    if (path) await page.screenshot({ path, clip: { x: 0, y: 0, width, height: look.height } });
    return { ...look, faults: faults.splice(0) };
  },
  async violations() {
    const frame = page.frames()[1];
    if (!(await frame.evaluate("'axe' in window"))) await frame.evaluate(axe.source);
    const found = await frame.evaluate(`axe.run({ resultTypes: ["violations"] })`);
    return found.violations.map(({ id, nodes }) => `${id}: ${nodes[0].html}`);
  },
  text: () => main.innerText(),
  click: (name) => app.getByRole("button", { name }).first().click(),
  async hover(x, y) {
    const box = await app.locator("svg").boundingBox();
    await page.mouse.move(box.x + x * box.width, box.y + y * box.height);
    await app.locator("#tip strong").waitFor();
    return tip();
  },
  async press(key) {
    await app.locator("#figure").press(key);
    return tip();
  },
  rows: () =>
    app.locator("tbody tr").evaluateAll((rows) => rows.map((row) => [...row.cells].map((cell) => cell.textContent))),
  saved: () => page.evaluate(() => window.saved),
  copied: () => app.locator("textarea").inputValue(),
});
await browser.close();
