package pipeline

import (
	"math"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

const (
	// stepsPerComparison allows for the readings of text as a date or a pointer.
	stepsPerComparison = 10
	// stepsPerFunction is for time zones and decimals.
	stepsPerFunction = 20
	// stepsPerSortedByte allows for the logarithm.
	stepsPerSortedByte = 1
	// stepsPerTextByte is for text that is only copied or scanned.
	stepsPerTextByte = 0.005
	// bytesPerMatch is what $regexFindAll holds for a match, which each byte can be.
	bytesPerMatch = 64
)

// A rule gives the cost of an operator from those of its arguments.
type rule func(arguments []cost) cost

// rules has the operators whose cost follows from their arguments alone. One that is neither here nor in
// [estimator.operator] is refused.
var rules = rulesByOperator(map[string]rule{
	`$and $or $not $isArray $isNumber $type $rand $bitAnd $bitOr $bitXor $bitNot $divide $mod $toBool
		$count $rank $denseRank $documentNumber`: givesScalar,
	`$exp $ln $log $log10 $pow $round $sqrt $sin $cos $tan $asin $acos $atan $atan2 $sinh $cosh $tanh $asinh $acosh
		$atanh $degreesToRadians $radiansToDegrees $dateAdd $dateDiff $dateFromParts $dateSubtract $dateTrunc
		$dayOfMonth $dayOfWeek $dayOfYear $hour $isoDayOfWeek $isoWeek $isoWeekYear $millisecond $minute $month
		$second $week $year $covariancePop $covarianceSamp $derivative $expMovingAvg $integral $linearFill`: computes,
	`$sum $avg $stdDevPop $stdDevSamp $allElementsTrue $anyElementTrue $bsonSize $strcasecmp
		$toDate $toDecimal $toDouble $toInt $toLong`: readsAll,
	`$add $subtract $abs $ceil $floor $trunc`: adds,
	`$multiply`:                          multiplies,
	`$size`:                              countsMembers,
	`$strLenBytes $strLenCP $binarySize`: countsBytes,
	`$cmp $eq $gt $gte $lt $lte $ne`:     compares,
	`$ifNull`:                            givesOne,
	`$first $last $arrayElemAt`:          givesMember,
	`$min $max $convert $dateFromString $toString`: readsAndGivesPart,
	`$push $addToSet $locf $shift $top $bottom`:    readsAndGivesPart,
	`$slice $reverseArray $firstN $lastN`:          copiesFirst,
	`$toLower $toUpper $substr $substrBytes`:       copiesFirst,
	`$substrCP`:                                    cutsText,
	`$sortArray $maxN $minN $topN $bottomN`:        sorts,
	`$median $percentile`:                          sorts,
	`$concatArrays`:                                joinsLists,
	`$concat`:                                      joinsText,
	`$mergeObjects $setField $unsetField`:          joins,
	`$arrayToObject`:                               joins,
	`$objectToArray`:                               listsKeys,
	`$dateToParts`:                                 givesParts,
	`$indexOfBytes $indexOfCP`:                     findsText,
	`$trim $ltrim $rtrim $replaceOne`:              editsText,
	`$split`:                                       splitsText,
	`$setUnion $setIntersection $setDifference`:    combinesSets,
	`$setEquals $setIsSubset`:                      comparesSets,
})

func rulesByOperator(groups map[string]rule) map[string]rule {
	byOperator := map[string]rule{}
	for operators, r := range groups {
		for operator := range strings.FieldsSeq(operators) {
			byOperator[operator] = r
		}
	}
	return byOperator
}

// namedArguments has the order in which a rule takes the arguments that have names.
var namedArguments = map[string][]string{
	"$cond": {"if", "then", "else"}, "$convert": {"input", "to", "onError", "onNull"},
	"$trim": {"input", "chars"}, "$ltrim": {"input", "chars"}, "$rtrim": {"input", "chars"},
	"$replaceOne": {"input", "find", "replacement"}, "$replaceAll": {"input", "find", "replacement"},
	"$sortArray": {"input", "sortBy"}, "$firstN": {"input", "n"}, "$lastN": {"input", "n"},
	"$maxN": {"input", "n"}, "$minN": {"input", "n"}, "$dateToString": {"format", "onNull", "date", "timezone"},
}

// arguments estimates those of an operator. There are at least three, of which missing ones cost nothing.
func (e *estimator) arguments(in bindings, operator string, argument gjson.Result) []cost {
	items := []gjson.Result{argument}
	order := namedArguments[operator]
	switch {
	case argument.IsArray():
		items = argument.Array()
	case order != nil && argument.IsObject():
		items = make([]gjson.Result, len(order))
		for _, member := range entries(argument) {
			if i := slices.Index(order, member.key); i >= 0 {
				items[i] = member.value
			} else {
				items = append(items, member.value)
			}
		}
	}
	costs := e.expressions(in, items)
	for len(costs) < 3 {
		costs = append(costs, cost{})
	}
	return costs
}

func (e *estimator) operator(in bindings, name string, argument gjson.Result) cost {
	switch name {
	case "$literal":
		return cost{size: sizeOfConstant(argument)}
	case "$let":
		return e.letting(in, argument)
	case "$map":
		return e.mapping(in, argument)
	case "$filter":
		return e.filtering(in, argument)
	case "$reduce":
		return e.reducing(in, argument)
	case "$switch":
		return e.switching(in, argument)
	case "$zip":
		return e.zipping(in, argument)
	case "$getField":
		return e.gettingField(in, argument)
	case "$regexMatch", "$regexFind", "$regexFindAll":
		return e.matching(in, name, argument)
	}
	arguments := e.arguments(in, name, argument)
	all := combined(arguments...)
	switch name {
	case "$cond":
		return all.giving(anyOneOf(arguments[1:]...))
	case "$range":
		return all.building(sizeOfRange(argument.Array(), arguments))
	case "$in":
		return findsMember(all, arguments[1])
	case "$indexOfArray":
		return findsMember(all, arguments[0])
	case "$replaceAll":
		return editsText(arguments).building(sizeAfterReplacing(argument, arguments))
	case "$dateToString":
		// Two bytes of a format print at most nine.
		text := greatest(arguments[0].bytes.scaled(5), arguments[1].bytes)
		return computes(arguments).building(sizeWithin(text))
	}
	if rules[name] == nil {
		return e.refuse(tooCostly("The cost of %s cannot be bounded. Use another operator.", name))
	}
	return rules[name](arguments)
}

func givesScalar(arguments []cost) cost { return combined(arguments...).giving(scalarSize()) }

func computes(arguments []cost) cost { return givesScalar(arguments).spending(fixed(stepsPerFunction)) }

func readsAll(arguments []cost) cost {
	all := combined(arguments...)
	return all.reading(all.bytes).giving(scalarSize())
}

// withMagnitude gives a number whose bound follows from those of all the arguments, if they have one.
func withMagnitude(arguments []cost, start amount, combine func(a, b amount) amount) cost {
	result := givesScalar(arguments)
	for _, argument := range arguments {
		if argument.bytes == nil {
			continue
		}
		if argument.magnitude == nil {
			return result
		}
		start = combine(start, argument.magnitude)
		if len(start) > maxMagnitudeTerms {
			return result
		}
	}
	result.magnitude = start
	return result
}

// adds starts at one, for rounding.
func adds(arguments []cost) cost {
	return withMagnitude(arguments, fixed(1), func(a, b amount) amount { return total(a, b) })
}

func multiplies(arguments []cost) cost { return withMagnitude(arguments, fixed(1), amount.times) }

func countsMembers(arguments []cost) cost {
	result := givesScalar(arguments)
	result.magnitude = arguments[0].members
	return result
}

func countsBytes(arguments []cost) cost {
	result := readsAll(arguments)
	result.magnitude = arguments[0].bytes
	return result
}

// compares reads no further than the end of either value.
func compares(arguments []cost) cost {
	shorter := arguments[0].bytes
	if !shorter.isFixed() && arguments[1].bytes.isFixed() {
		shorter = arguments[1].bytes
	}
	return givesScalar(arguments).reading(shorter).spending(fixed(stepsPerComparison))
}

func givesOne(arguments []cost) cost { return combined(arguments...).giving(anyOneOf(arguments...)) }

func givesMember(arguments []cost) cost {
	return combined(arguments...).giving(sizeWithin(arguments[0].largest))
}

func readsAndGivesPart(arguments []cost) cost {
	return readsAll(arguments).giving(sizeWithin(greatest(anyOneOf(arguments...).bytes, fixed(scalarBytes))))
}

func copiesFirst(arguments []cost) cost { return combined(arguments...).building(arguments[0].size) }

// cutsText relies on $substrCP to refuse a negative length, which to the others means all the rest.
func cutsText(arguments []cost) cost {
	const bytesPerCharacter = 4
	text, length := arguments[0], arguments[2].magnitude
	if length == nil || !length.isFixed() || length.least() > maxComputedRange {
		return copiesFirst(arguments)
	}
	part := total(length.scaled(bytesPerCharacter), fixed(scalarBytes))
	return combined(arguments...).reading(text.bytes).building(sizeWithin(part))
}

func sorts(arguments []cost) cost {
	return copiesFirst(arguments).spending(arguments[0].bytes.scaled(stepsPerSortedByte))
}

func joinsLists(arguments []cost) cost {
	all := combined(arguments...)
	return all.building(all.size)
}

func joins(arguments []cost) cost {
	all := combined(arguments...)
	return all.building(sizeWithin(all.bytes))
}

func joinsText(arguments []cost) cost {
	all := combined(arguments...)
	all.held = total(all.held, all.bytes)
	return all.giving(sizeWithin(all.bytes)).spending(all.bytes.scaled(stepsPerTextByte))
}

// listsKeys makes an object with two keys of each key.
func listsKeys(arguments []cost) cost {
	object := sizeWithin(arguments[0].bytes)
	object.bytes = object.bytes.scaled(4)
	return combined(arguments...).building(object)
}

func givesParts(arguments []cost) cost {
	const parts = 8
	return computes(arguments).building(sizeWithin(fixed(2 * parts * scalarBytes)))
}

// findsText may compare all of the second text at each byte of the first.
func findsText(arguments []cost) cost {
	return readsAll(arguments).reading(arguments[0].bytes.times(arguments[1].bytes))
}

func editsText(arguments []cost) cost {
	return findsText(arguments).building(sizeWithin(total(arguments[0].bytes, arguments[2].bytes)))
}

func splitsText(arguments []cost) cost {
	text := arguments[0].bytes
	return findsText(arguments).building(size{bytes: text.scaled(scalarBytes), members: text, largest: text})
}

func sizeAfterReplacing(argument gjson.Result, arguments []cost) size {
	text := arguments[0].bytes
	find, replacement := argument.Get("find"), argument.Get("replacement")
	if !isConstantText(find) || !isConstantText(replacement) || find.Str == "" {
		return sizeWithin(text.times(total(arguments[2].bytes, fixed(1))))
	}
	return sizeWithin(text.scaled(max(1, float64(len(replacement.Str))/float64(len(find.Str)))))
}

// combinesSets also looks for each constant among the members of the other sets.
func combinesSets(arguments []cost) cost {
	all := combined(arguments...)
	var constants, others []amount
	for _, set := range arguments {
		if set.members.isFixed() {
			constants = append(constants, set.members)
		} else {
			others = append(others, set.members)
		}
	}
	pairs := total(constants...).times(total(others...))
	return all.building(all.size).spending(total(all.bytes.scaled(stepsPerSortedByte), pairs))
}

func comparesSets(arguments []cost) cost { return combinesSets(arguments).giving(scalarSize()) }

func findsMember(all, list cost) cost {
	steps := list.members.scaled(stepsPerComparison)
	return all.reading(list.bytes).spending(steps).giving(scalarSize())
}

// sizeOfRange relies on [cappedRange] where the arguments are computed.
func sizeOfRange(written []gjson.Result, arguments []cost) size {
	members := fixed(maxComputedRange)
	var ends amount
	if arguments[0].magnitude != nil && arguments[1].magnitude != nil {
		ends = total(arguments[0].magnitude, arguments[1].magnitude)
	}
	switch {
	case isConstantRange(written):
		step := max(1, arguments[2].magnitude.least())
		members = fixed(min(math.Ceil(math.Abs(written[1].Num-written[0].Num)/step), boundless))
	case ends != nil && ends.least() < maxComputedRange:
		members = ends
	}
	largest := fixed(scalarBytes)
	return size{bytes: members.times(largest), members: members, largest: largest, memberMagnitude: ends}
}

func isConstantRange(written []gjson.Result) bool {
	return len(written) >= 2 && !slices.ContainsFunc(written, func(n gjson.Result) bool { return !isWhole(n) })
}

func (e *estimator) switching(in bindings, argument gjson.Result) cost {
	results := []cost{e.expression(in, argument.Get("default"))}
	var tests []cost
	for _, branch := range argument.Get("branches").Array() {
		tests = append(tests, e.expression(in, branch.Get("case")))
		results = append(results, e.expression(in, branch.Get("then")))
	}
	return combined(slices.Concat(tests, results)...).giving(anyOneOf(results...))
}

// zipping may repeat the defaults for each member of the longest list.
func (e *estimator) zipping(in bindings, argument gjson.Result) cost {
	inputs := e.expressions(in, argument.Get("inputs").Array())
	defaults := e.expression(in, argument.Get("defaults"))
	lists := combined(inputs...)
	members := anyOneOf(inputs...).members
	padding := total(defaults.bytes, fixed(float64(len(inputs)*scalarBytes)))
	return combined(lists, defaults).building(size{
		bytes:   total(lists.bytes, members.times(padding)),
		members: members,
		largest: total(lists.largest.scaled(float64(len(inputs))), padding),
	})
}

func (e *estimator) gettingField(in bindings, argument gjson.Result) cost {
	field, input := argument, e.reference(in, current)
	if argument.Get("field").Exists() {
		field = argument.Get("field")
	}
	if argument.Get("input").Exists() {
		input = e.expression(in, argument.Get("input"))
	}
	return combined(e.expression(in, field), input).giving(sizeWithin(input.bytes))
}

func (e *estimator) matching(in bindings, operator string, argument gjson.Result) cost {
	given := argument.Map()
	pattern, flags := given["regex"], given["options"]
	if !isConstantText(pattern) || flags.Exists() && !isConstantText(flags) {
		return e.refuse(tooCostly("The cost of a computed pattern cannot be bounded. "+
			"Write the regex and options of %s as text, or look for a computed text with $indexOfCP.", operator))
	}
	input := e.expression(in, given["input"])
	all := input.spending(patternWork(pattern.Str, flags.Str, input.bytes))
	groups := float64(strings.Count(pattern.Str, "("))
	found := total(input.bytes.scaled(1+groups), fixed(bytesPerMatch+groups*scalarBytes))
	switch operator {
	case "$regexMatch":
		return all.giving(scalarSize())
	case "$regexFind":
		return all.building(sizeWithin(found))
	}
	bytes := input.bytes.scaled(bytesPerMatch + groups*scalarBytes)
	if strings.Contains(pattern.Str, "(?") || strings.Contains(pattern.Str, "(*") {
		// A group inside a look-ahead can capture all the rest at each match.
		captures := groups - float64(strings.Count(pattern.Str, "(?:")+strings.Count(pattern.Str, "(?="))
		bytes = total(bytes, input.bytes.times(input.bytes).scaled(captures))
	}
	// MongoDB scans the rest of the text again at each match.
	all = all.spending(input.bytes.times(input.bytes).scaled(stepsPerTextByte))
	return all.building(size{bytes: bytes, members: input.bytes, largest: found})
}
