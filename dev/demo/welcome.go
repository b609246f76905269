package main

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"text/template"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/dev/helpdesk"
	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
)

//go:embed welcome.txt
var welcomeText string

const sampleCall = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":` +
	`{"name":"count_objects","arguments":{"class_name":"Ticket","where":{"status":"open"}}}}`

// welcome proves that the endpoint works, then says how to use it.
func welcome(ctx context.Context, url string, desk *helpdesk.Desk, parse *stack.Parse, caddy *stack.Caddy) error {
	token := desk.Acme.Staff.SessionToken
	answer, err := call(ctx, url, token)
	if err != nil {
		return fmt.Errorf("the sample call failed: %w; Caddy's log ends:\n%s", err, stack.Tail(caddy.Log()))
	}
	page, err := template.New("welcome").Parse(welcomeText)
	if err != nil {
		return err
	}
	return page.Execute(os.Stdout, struct {
		*helpdesk.Desk
		Parse                                       *stack.Parse
		URL, Token, Call, Answer, Password, LogPath string
	}{desk, parse, url, token, sampleCall, answer, helpdesk.Password, caddy.LogPath()})
}

// call makes the sample call exactly as the printed curl command does.
func call(ctx context.Context, url, token string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(sampleCall))
	if err != nil {
		return "", err
	}
	req.Header.Set("Authorization", "Bearer "+token)
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Accept", "application/json")
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return "", err
	}
	var reply struct {
		Result struct {
			Content []struct{ Text string }
			IsError bool
		}
	}
	if json.Unmarshal(body, &reply) != nil || reply.Result.IsError || len(reply.Result.Content) == 0 {
		return "", fmt.Errorf("%s: %s", resp.Status, body)
	}
	return reply.Result.Content[0].Text, nil
}
