// The smallest host that the AI SDK makes: one prompt, with an endpoint's tools.
import { createMCPClient } from '@ai-sdk/mcp';
import { openai } from '@ai-sdk/openai';
import { generateText, stepCountIs } from 'ai';

const [url, prompt] = process.argv.slice(2);
const headers = { Authorization: `Bearer ${process.env.MYAPP_TOKEN}` };
const client = await createMCPClient({ transport: { type: 'http', url, headers } });
try {
  const { text } = await generateText({
    model: openai.responses('stand-in'),
    system: client.instructions,
    tools: await client.tools(),
    stopWhen: stepCountIs(100),
    prompt,
  });
  console.log(text);
} finally {
  await client.close();
}
