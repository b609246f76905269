package caddymodule

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/dustin/go-humanize"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/internal/option"
)

// text is an option that sets a string.
func text[T any](usage string, field func(*T) *string) syntax[T] {
	return syntax[T]{usage, once, func(target *T, l *line) error {
		*field(target) = l.args[0]
		return nil
	}}
}

// list is an option that sets a list of strings.
func list[T any](usage string, field func(*T) *[]string) syntax[T] {
	return syntax[T]{usage, once, func(target *T, l *line) error {
		*field(target) = l.args
		return nil
	}}
}

// number is an option that sets a positive int.
func number[T any](field func(*T) *int) syntax[T] {
	return syntax[T]{"<number>", once, func(target *T, l *line) (err error) {
		*field(target), err = parsePositive(l.args[0])
		return err
	}}
}

// flag is an option that turns something on by its name alone.
func flag[T any](field func(*T) *bool) syntax[T] {
	return syntax[T]{"", once, func(target *T, _ *line) error {
		*field(target) = true
		return nil
	}}
}

// toggle is a flag that also takes on or off.
func toggle[T any](field func(*T) *bool) syntax[T] {
	return syntax[T]{"[on|off]", once, func(target *T, l *line) error {
		*field(target) = l.arg(0) != "off"
		return option.AllAmong("setting", l.args, onOff)
	}}
}

// onByDefault is an option that takes on or off, and is on where it is left out.
func onByDefault[T any](field func(*T) **bool) syntax[T] {
	return syntax[T]{"on|off", once, func(target *T, l *line) error {
		*field(target) = new(l.args[0] == "on")
		return option.AllAmong("value", l.args, onOff)
	}}
}

// byteSize is an option that sets a positive number of bytes.
func byteSize[T any](field func(*T) *int64) syntax[T] {
	return syntax[T]{"<size>", once, func(target *T, l *line) error {
		size, err := humanize.ParseBytes(l.args[0])
		// ParseBytes drops commas, so it would read 1,5MB as 15MB.
		if err != nil || size == 0 || size > math.MaxInt32 || strings.Contains(l.args[0], ",") {
			return fmt.Errorf("%s is not a size below 2GiB, such as 512KiB or 1.5MB", names.Quote(l.args[0]))
		}
		*field(target) = int64(size)
		return nil
	}}
}

// timeout is an option that sets a positive duration.
func timeout[T any](field func(*T) *caddy.Duration) syntax[T] {
	return syntax[T]{"<duration>", once, func(target *T, l *line) error {
		d, err := parseDuration(l.args[0])
		if err == nil && d == 0 {
			return errors.New("must be longer than 0")
		}
		*field(target) = d
		return err
	}}
}

// durationOrZero is an option that sets a duration, of which zero is not the default.
func durationOrZero[T any](field func(*T) **caddy.Duration) syntax[T] {
	return syntax[T]{"<duration>", once, func(target *T, l *line) error {
		d, err := parseDuration(l.args[0])
		*field(target) = &d
		return err
	}}
}

// dollars is an option that sets a price.
func dollars[T any](field func(*T) *float64) syntax[T] {
	return syntax[T]{"<dollars>", once, func(target *T, l *line) error {
		price, err := strconv.ParseFloat(l.args[0], 64)
		if err != nil || math.IsNaN(price) || math.IsInf(price, 0) {
			return fmt.Errorf("%s is not a number of US dollars, such as 3 or 0.25", names.Quote(l.args[0]))
		}
		*field(target) = price
		return nil
	}}
}

// jsonValue is an option that sets JSON.
func jsonValue[T any](example string, field func(*T) *json.RawMessage) syntax[T] {
	return syntax[T]{"<json>", once, func(target *T, l *line) (err error) {
		*field(target), err = parseJSON(l.args[0], example)
		return err
	}}
}

var onOff = []string{"on", "off"}

func parsePositive(text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n <= 0 {
		return 0, fmt.Errorf("%s is not a positive whole number in plain digits", names.Quote(text))
	}
	return n, nil
}

func parseDuration(text string) (caddy.Duration, error) {
	d, err := caddy.ParseDuration(text)
	if err != nil || d < 0 {
		return 0, fmt.Errorf("%s is not a duration such as 30s, 5m or 1h", names.Quote(text))
	}
	return caddy.Duration(d), nil
}

func parseJSON(text, example string) (json.RawMessage, error) {
	var value json.RawMessage
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		return nil, fmt.Errorf("is not JSON (%w): write it like `%s`, backticks included", err, example)
	}
	return value, nil
}
