package pipeline

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// This file gives the caller's zone to the date operators that name none, which MongoDB would run in UTC.

const zoneOption = "timezone"

// A caller's variables are in ASCII, so these two hide none of them.
const (
	textVariable   = "date·text"
	formatVariable = "date·format"
)

var (
	// partOperators take a date alone, or an object with date and timezone.
	partOperators = strings.Fields(`$dayOfMonth $dayOfWeek $dayOfYear $hour $isoDayOfWeek $isoWeek $isoWeekYear
		$minute $month $week $year`)
	calendarOperators = strings.Fields("$dateAdd $dateDiff $dateFromParts $dateSubtract $dateToParts $dateTrunc")
	// namesUTC matches a format that spells the zone out, as "%H:%M:%SZ" does.
	namesUTC = regexp.MustCompile(`%[HMSL] ?Z\b|UTC|GMT|\+00:?00`)
)

// inZone returns a compiled operator, in the caller's zone unless it names its own.
func (c *compiler) inZone(name string, argument any) bson.D {
	asWritten := op(name, argument)
	options, hasOptions := argument.(bson.D)
	if c.access.Zone() == time.UTC || slices.ContainsFunc(options, isZone) {
		return asWritten
	}
	switch {
	case slices.Contains(partOperators, name) && optionOf(options, "date") == nil:
		return op(name, c.withZone(document("date", soleArgument(argument))))
	case name == "$toDate":
		return let(textVariable, soleArgument(argument), c.textAsDate(nil, op(name, "$$"+textVariable)))
	case !hasOptions:
		return asWritten
	case slices.Contains(partOperators, name), slices.Contains(calendarOperators, name):
		return op(name, c.withZone(options))
	case name == "$dateToString" && !isInUTC(optionOf(options, "format")):
		return op(name, c.withZone(options))
	case name == "$dateFromString":
		return c.conversionInZone(name, options, "dateString")
	case name == "$convert" && isDateType(optionOf(options, "to")):
		return c.conversionInZone(name, options, "input")
	}
	return asWritten
}

func isZone(option bson.E) bool { return option.Key == zoneOption }

func (c *compiler) withZone(options bson.D) bson.D {
	return with(slices.Clone(options), zoneOption, c.access.Zone().String())
}

// conversionInZone compiles an operator that makes a date of one of its options, which may be text.
func (c *compiler) conversionInZone(name string, options bson.D, input string) bson.D {
	format := optionOf(options, "format")
	if optionOf(options, input) == nil || format != nil && isInUTC(format) {
		return op(name, options)
	}
	variables := document(textVariable, optionOf(options, input))
	asWritten := replaced(options, input, "$$"+textVariable)
	if format != nil {
		variables = with(variables, formatVariable, format)
		format = "$$" + formatVariable
		asWritten = replaced(asWritten, "format", format)
	}
	return letAll(variables, c.textAsDate(format, op(name, asWritten)))
}

// textAsDate reads the text variable in the caller's zone. MongoDB refuses that for text which names
// a zone, so such text is left to the other expression, as is whatever is no date or no text.
func (c *compiler) textAsDate(format, otherwise any) bson.D {
	options := document("dateString", "$$"+textVariable, "onError", nil)
	if format != nil {
		options = with(options, "format", format)
	}
	return op("$ifNull", op("$dateFromString", c.withZone(options)), otherwise)
}

// storedTextAsDate reads text as a date, or else gives null.
func (c *compiler) storedTextAsDate(text any) bson.D {
	return c.inZone("$dateFromString", document("dateString", text, "onError", nil))
}

// isInUTC reports whether a format says that its times are in UTC, as the default one does.
func isInUTC(format any) bool {
	text, _ := format.(string)
	return format == nil || namesUTC.MatchString(text)
}

func isDateType(to any) bool {
	return to == "date" || to == int32(bson.TypeDateTime) || to == int64(bson.TypeDateTime)
}

func soleArgument(argument any) any {
	if list, isList := argument.(bson.A); isList && len(list) == 1 {
		return list[0]
	}
	return argument
}

// optionOf returns nil for an option that is missing.
func optionOf(options bson.D, key string) any {
	for _, e := range options {
		if e.Key == key {
			return e.Value
		}
	}
	return nil
}

func replaced(options bson.D, key string, value any) bson.D {
	others := slices.DeleteFunc(slices.Clone(options), func(e bson.E) bool { return e.Key == key })
	return with(others, key, value)
}
