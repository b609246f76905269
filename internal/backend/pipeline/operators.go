package pipeline

import "strings"

// expressionOperators see nothing but their arguments. That is why $meta, which can return index
// keys, is not among them, and why an operator that MongoDB adds is refused until it is listed.
var expressionOperators = strings.Fields(`
	$abs $add $ceil $divide $exp $floor $ln $log $log10 $mod $multiply $pow $round $sqrt $subtract $trunc $rand
	$sin $cos $tan $asin $acos $atan $atan2 $sinh $cosh $tanh $asinh $acosh $atanh
	$degreesToRadians $radiansToDegrees $bitAnd $bitOr $bitXor $bitNot
	$and $or $not $cmp $eq $gt $gte $lt $lte $ne $cond $ifNull $switch $let $literal
	$arrayElemAt $arrayToObject $concatArrays $filter $first $firstN $in $indexOfArray $isArray $last $lastN $map
	$maxN $minN $objectToArray $range $reduce $reverseArray $size $slice $sortArray $zip
	$allElementsTrue $anyElementTrue $setDifference $setEquals $setIntersection $setIsSubset $setUnion
	$mergeObjects $getField $setField $unsetField $binarySize $bsonSize
	$concat $indexOfBytes $indexOfCP $ltrim $regexFind $regexFindAll $regexMatch $replaceAll $replaceOne $rtrim $split
	$strLenBytes $strLenCP $strcasecmp $substr $substrBytes $substrCP $toLower $toUpper $trim
	$dateAdd $dateDiff $dateFromParts $dateFromString $dateSubtract $dateToParts $dateToString $dateTrunc
	$dayOfMonth $dayOfWeek $dayOfYear $hour $isoDayOfWeek $isoWeek $isoWeekYear
	$millisecond $minute $month $second $week $year
	$convert $isNumber $toBool $toDate $toDecimal $toDouble $toInt $toLong $toString $type
	$addToSet $avg $bottom $bottomN $count $max $median $min $percentile $push $stdDevPop $stdDevSamp $sum $top $topN
	$covariancePop $covarianceSamp $denseRank $derivative $documentNumber $expMovingAvg $integral $linearFill
	$locf $rank $shift`)

var (
	comparisons     = strings.Fields("$eq $ne $gt $gte $lt $lte")
	setOperators    = strings.Fields("$setIntersection $setUnion $setDifference $setIsSubset $setEquals")
	regexOperators  = strings.Fields("$regexMatch $regexFind $regexFindAll")
	numberOperators = strings.Fields(`$abs $ceil $divide $floor $mod $multiply $pow $round $sqrt $trunc $size
		$toDecimal $toDouble $toInt $toLong $sum $avg $count $stdDevPop $stdDevSamp $strLenCP $dateDiff
		$year $month $week $dayOfMonth $dayOfWeek $dayOfYear $hour $minute $rank $denseRank $documentNumber`)
	textOperators = strings.Fields("$concat $toLower $toUpper $toString $type $dateToString $substr $substrCP")
	// mixingOperators give any of their arguments, or members of them.
	mixingOperators = strings.Fields("$cond $ifNull $switch $concatArrays $min $max")
	dateOperators   = strings.Fields("$dateAdd $dateSubtract $dateTrunc $dateFromParts $dateFromString $toDate")
	// dateOptions are the named arguments that take a date.
	dateOptions = strings.Fields("date startDate endDate")
	// pickingOperators give their first argument, or members of it, unchanged.
	pickingOperators = strings.Fields("$first $last $push $addToSet $arrayElemAt $slice $reverseArray $locf")
	// resultOption names the argument whose shape an operator's result has.
	resultOption = map[string]string{
		"$let": "in", "$map": "in", "$filter": "input", "$sortArray": "input",
		"$firstN": "input", "$lastN": "input", "$maxN": "input", "$minN": "input",
		"$top": "output", "$topN": "output", "$bottom": "output", "$bottomN": "output",
	}
	systemVariables = strings.Fields("NOW REMOVE DESCEND PRUNE KEEP")
)
