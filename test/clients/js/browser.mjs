// Lets a Go test act as a person with a phone, in headless Chromium.
//
//   node browser.mjs '{"chromium": "/usr/bin/chromium"}'
import axe from "axe-core";
import { chromium } from "playwright-core";
import { serve } from "./lines.mjs";

const phone = { width: 360, height: 640 };
const maxTabs = 100;

const browser = await chromium.launch({
  executablePath: JSON.parse(process.argv[2]).chromium,
  args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"],
});
const page = await browser.newPage({ viewport: phone, isMobile: true, deviceScaleFactor: 1.5 });
page.setDefaultTimeout(90_000);

const control = (text) => page.getByText(text, { exact: true }).and(page.locator(":not(h1, h2)")).first();
const input = (name) => page.locator(`input[name=${name}]`);
const hasFocus = (target) => target.evaluate((element) => element.matches(":focus-within"));

async function tabTo(target) {
  for (let tabs = 0; !(await hasFocus(target)); tabs++) {
    if (tabs === maxTabs) throw new Error(`Tab does not reach ${target}`);
    await page.keyboard.press("Tab");
  }
}

// A page that was the answer to a form would make a real browser ask whether to send it again.
function wantNoResubmission(response) {
  if (response?.request().method() === "POST") throw new Error(`the form was sent again to ${response.url()}`);
}

// Returns the controls that Tab does not reach, or that show no ring when it does.
async function missedByTab() {
  const controls = page.locator("a[href], button, summary, input:not([type=hidden])").filter({ visible: true });
  const missed = new Set(Array(await controls.count()).keys());
  const ringed = (all) =>
    all.findIndex(
      (element) =>
        element.matches(":focus-visible") &&
        element.ownerDocument.defaultView.getComputedStyle(element).outlineStyle !== "none",
    );
  for (let tabs = 2 * missed.size + 2; tabs > 0 && missed.size > 0; tabs--) {
    await page.keyboard.press("Tab");
    missed.delete(await controls.evaluateAll(ringed));
  }
  await page.locator("body").evaluate((body) => {
    body.ownerDocument.activeElement.blur();
    body.ownerDocument.defaultView.scrollTo(0, 0);
  });
  return Promise.all([...missed].map((i) => controls.nth(i).evaluate((element) => element.outerHTML)));
}

async function violations() {
  if (!(await page.evaluate("'axe' in window"))) await page.evaluate(axe.source);
  const found = await page.evaluate(`axe.run({ resultTypes: ["violations"], rules: { "target-size": { enabled: true } } })`);
  return found.violations.map(({ id, nodes }) => `${id}: ${nodes[0].html}`);
}

await serve({
  open: async (url) => void (await page.goto(url)),
  back: async () => wantNoResubmission(await page.goBack()),
  reload: async () => wantNoResubmission(await page.reload()),
  fill: (name, text) => input(name).fill(text),
  click: (text) => control(text).click(),
  async download(text) {
    const [download] = await Promise.all([page.waitForEvent("download"), control(text).click()]);
    const chunks = await (await download.createReadStream()).toArray();
    return { name: download.suggestedFilename(), content: Buffer.concat(chunks).toString() };
  },
  async type(name, text) {
    await tabTo(input(name));
    await page.keyboard.press("ControlOrMeta+A");
    await page.keyboard.type(text);
  },
  async press(text, key) {
    await tabTo(control(text));
    await page.keyboard.press(key);
  },
  // The second tap comes while the first is under way, so the browser drops the first one's answer.
  async doubleTap(text) {
    const loaded = page.waitForEvent("load");
    await control(text).evaluate((element) => {
      element.click();
      element.ownerDocument.defaultView.setTimeout(() => element.click(), 15);
    });
    await loaded;
  },
  async see(text) {
    await page.getByText(text).first().waitFor();
    await page.waitForLoadState();
    return page.locator("body").innerText();
  },
  missedByTab,
  async look(width, colorScheme, path) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ ...phone, width });
    if (path) await page.screenshot({ path, fullPage: true, caret: "initial" });
    const look = await page.locator("body").evaluate((body) => ({
      width: body.ownerDocument.documentElement.scrollWidth,
      background: body.ownerDocument.defaultView.getComputedStyle(body).backgroundColor,
    }));
    return { ...look, violations: await violations() };
  },
});
await browser.close();
