// Lets a Go test act as a person with a phone, in headless Chromium.
//
//   node browser.mjs '{"chromium": "/usr/bin/chromium"}'
import { chromium } from "playwright-core";
import { serve } from "./lines.mjs";

const browser = await chromium.launch({
  executablePath: JSON.parse(process.argv[2]).chromium,
  args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"],
});
const page = await browser.newPage({ viewport: { width: 360, height: 640 }, isMobile: true, deviceScaleFactor: 1.5 });
page.setDefaultTimeout(90_000);

await serve({
  open: async (url) => void (await page.goto(url)),
  fill: (name, text) => page.locator(`input[name=${name}]`).fill(text),
  click: (text) => page.getByText(text, { exact: true }).and(page.locator(":not(h1)")).click(),
  async see(text) {
    await page.getByText(text).first().waitFor();
    await page.waitForLoadState();
    return page.locator("body").innerText();
  },
  async look(colorScheme, path) {
    await page.emulateMedia({ colorScheme });
    if (path) await page.screenshot({ path, fullPage: true, caret: "initial" });
    return page.locator("body").evaluate((body) => ({
      width: body.ownerDocument.documentElement.scrollWidth,
      background: body.ownerDocument.defaultView.getComputedStyle(body).backgroundColor,
    }));
  },
});
await browser.close();
