package hosts

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"
)

const lastWord = "Done."

type object = map[string]any

// sendEvents writes server-sent events, each named by its type if it has one.
func sendEvents(w http.ResponseWriter, events ...object) {
	w.Header().Set("Content-Type", "text/event-stream")
	for _, event := range events {
		if kind, ok := event["type"]; ok {
			fmt.Fprintf(w, "event: %s\n", kind)
		}
		data, _ := json.Marshal(event)
		fmt.Fprintf(w, "data: %s\n\n", data)
	}
}

// textOf joins the text of a string or of a list of blocks.
func textOf(content gjson.Result) string {
	if !content.IsArray() {
		return content.String()
	}
	var text strings.Builder
	for _, block := range content.Array() {
		text.WriteString(block.Get("text").Str)
	}
	return text.String()
}

// anthropic is the Messages API. The host puts a prefix before each tool's name.
type anthropic struct{ prefix string }

func (a anthropic) read(body gjson.Result) turn {
	sent := turn{schemas: map[string]gjson.Result{}}
	for _, tool := range body.Get("tools").Array() {
		if name, isOurs := strings.CutPrefix(tool.Get("name").Str, a.prefix); isOurs {
			sent.schemas[name] = tool.Get("input_schema")
		}
	}
	for _, block := range body.Get("messages.#.content|@flatten").Array() {
		if block.Get("type").Str == "tool_result" {
			sent.result = textOf(block.Get("content"))
		}
	}
	return sent
}

func (a anthropic) write(w http.ResponseWriter, request gjson.Result, m move) {
	block := object{"type": "text", "text": ""}
	delta := object{"type": "text_delta", "text": lastWord}
	reason := "end_turn"
	if m.tool != "" {
		block = object{"type": "tool_use", "id": m.id, "name": a.prefix + m.tool, "input": object{}}
		delta = object{"type": "input_json_delta", "partial_json": m.arguments}
		reason = "tool_use"
	}
	usage := object{"input_tokens": 1, "output_tokens": 1}
	message := object{
		"id": "msg_" + m.id, "type": "message", "role": "assistant", "model": request.Get("model").Str,
		"content": []object{}, "usage": usage,
	}
	sendEvents(w,
		object{"type": "message_start", "message": message},
		object{"type": "content_block_start", "index": 0, "content_block": block},
		object{"type": "content_block_delta", "index": 0, "delta": delta},
		object{"type": "content_block_stop", "index": 0},
		object{"type": "message_delta", "delta": object{"stop_reason": reason}, "usage": usage},
		object{"type": "message_stop"},
	)
}

// openAI is the Responses API. The host may put our tools in a namespace.
type openAI struct{ namespace string }

func (o openAI) read(body gjson.Result) turn {
	sent := turn{schemas: map[string]gjson.Result{}}
	tools := body.Get("tools")
	if o.namespace != "" {
		tools = tools.Get(fmt.Sprintf("#(name==%q).tools", o.namespace))
	}
	for _, tool := range tools.Array() {
		sent.schemas[tool.Get("name").Str] = tool.Get("parameters")
	}
	for _, item := range body.Get(`input.#(type=="function_call_output")#`).Array() {
		sent.result = textOf(item.Get("output"))
	}
	return sent
}

func (o openAI) write(w http.ResponseWriter, request gjson.Result, m move) {
	item := object{
		"type": "message", "id": "msg_last", "role": "assistant",
		"content": []object{{"type": "output_text", "text": lastWord, "annotations": []object{}}},
	}
	if m.tool != "" {
		item = object{
			"type": "function_call", "id": "fc_" + m.id, "call_id": m.id, "name": m.tool, "arguments": m.arguments,
		}
	}
	if m.tool != "" && o.namespace != "" {
		item["namespace"] = o.namespace
	}
	sendItem(w, request, m, item)
}

func sendItem(w http.ResponseWriter, request gjson.Result, m move, item object) {
	response := object{
		"id": "resp_" + m.id, "created_at": 1, "model": request.Get("model").Str, "output": []object{item},
		"usage": object{"input_tokens": 1, "output_tokens": 1, "total_tokens": 2},
	}
	if !request.Get("stream").Bool() {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(response)
		return
	}
	sendEvents(w,
		object{"type": "response.created", "response": object{"id": response["id"]}},
		object{"type": "response.output_item.done", "item": item},
		object{"type": "response.completed", "response": response},
	)
}

// openAIScripts is the Responses API with the one tool exec, whose input is a script.
type openAIScripts struct{}

func (openAIScripts) read(body gjson.Result) turn {
	sent := turn{schemas: map[string]gjson.Result{}}
	for _, tool := range body.Get(`input.#(type=="additional_tools").tools.#.tools|@flatten`).Array() {
		sent.schemas[tool.Get("name").Str] = tool
	}
	for _, item := range body.Get(`input.#(type=="custom_tool_call_output")#`).Array() {
		sent.result = textOf(item.Get("output"))
	}
	return sent
}

func (openAIScripts) write(w http.ResponseWriter, request gjson.Result, m move) {
	if m.tool == "" {
		openAI{}.write(w, request, m)
		return
	}
	sendItem(w, request, m, object{"type": "custom_tool_call", "call_id": m.id, "name": m.tool, "input": m.arguments})
}

// gemini is Google's streamGenerateContent. The host puts a prefix before each tool's name.
type gemini struct{ prefix string }

func (g gemini) read(body gjson.Result) turn {
	sent := turn{schemas: map[string]gjson.Result{}}
	for _, tool := range body.Get("tools.#.functionDeclarations|@flatten").Array() {
		if name, isOurs := strings.CutPrefix(tool.Get("name").Str, g.prefix); isOurs {
			sent.schemas[name] = tool.Get("parametersJsonSchema")
		}
	}
	for _, response := range body.Get("contents.#.parts|@flatten|#.functionResponse.response").Array() {
		sent.result = response.Get("output").Str + response.Get("error").Str
	}
	return sent
}

func (g gemini) write(w http.ResponseWriter, _ gjson.Result, m move) {
	part := object{"text": lastWord}
	if m.tool != "" {
		part = object{"functionCall": object{"name": g.prefix + m.tool, "args": json.RawMessage(m.arguments)}}
	}
	candidate := object{"content": object{"role": "model", "parts": []object{part}}, "finishReason": "STOP"}
	usage := object{"promptTokenCount": 1, "candidatesTokenCount": 1, "totalTokenCount": 2}
	sendEvents(w, object{"candidates": []object{candidate}, "usageMetadata": usage})
}
