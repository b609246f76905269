package mongodb

import (
	"context"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongolayout"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// Filter returns a filter on a View's class in storage form, never nil. It runs the sub-queries
// and reads the relations in it, each under its own View. No predicate in it can fail on a row,
// and none sorts: $nearSphere becomes the circle that it covers.
func (c *Client) Filter(ctx context.Context, filter security.Filter) (bson.D, error) {
	return renderer{client: c}.render(forFilter(ctx, filter), filter)
}

type renderer struct {
	client *Client
	// nearestFirst keeps $nearSphere, which only a find can run.
	nearestFirst bool
	// view is nil where a filter is rendered without one.
	view *security.View
}

// within renders a caller's filter together with its View's.
func (r renderer) within(ctx context.Context, view *security.View, where security.Filter) (bson.D, error) {
	if err := view.CheckDirect(); err != nil {
		return nil, err
	}
	tamed, err := r.client.Tame(ctx, view, where)
	if err != nil {
		return nil, err
	}
	r.view = view
	return r.render(ctx, security.And(tamed, view.Rows()))
}

func (r renderer) render(ctx context.Context, filter security.Filter) (bson.D, error) {
	switch node := filter.(type) {
	case nil:
		return bson.D{}, nil
	case security.All:
		return r.logical(ctx, "$and", node, bson.D{})
	case security.Any:
		return r.logical(ctx, "$or", node, withIDs(security.In, nil))
	case security.None:
		return r.logical(ctx, "$nor", node, bson.D{})
	case security.ACL:
		return aclFilter(node), nil
	case security.Condition:
		if node.Path.Field.Type == security.TypeRelation {
			return r.client.holding(ctx, node)
		}
		if !direct.Takes(node) {
			return r.bounded(ctx, node)
		}
		if each, ok := eachOfAll(node); ok {
			return r.render(ctx, each)
		}
		return condition(withStoredNumbers(node)), nil
	case security.Geo:
		return doc(node.Field.Name, r.geo(node)), nil
	case security.Text:
		return textSearch(node), nil
	case security.SubQuery:
		resolved, err := r.client.resolve(ctx, node)
		if err != nil {
			return nil, err
		}
		return r.render(ctx, resolved)
	case security.RelatedTo:
		return r.client.relatedTo(ctx, node)
	}
	return nil, fmt.Errorf("a %T cannot be sent to MongoDB", filter)
}

func (r renderer) logical(
	ctx context.Context, operator string, members []security.Filter, ifEmpty bson.D,
) (bson.D, error) {
	if len(members) == 0 {
		return ifEmpty, nil
	}
	parts := make(bson.A, len(members))
	for i, member := range members {
		part, err := r.render(ctx, member)
		if err != nil {
			return nil, err
		}
		parts[i] = part
	}
	return doc(operator, parts), nil
}

func withIDs(op security.Operator, ids []string) bson.D { return doc("_id", among(op, ids)) }

// among takes $in or $nin. A nil list would be encoded as null.
func among(op security.Operator, ids []string) bson.D {
	if ids == nil {
		ids = []string{}
	}
	return doc(string(op), ids)
}

func aclFilter(acl security.ACL) bson.D {
	// null stands for a row with no ACL.
	subjects := make(bson.A, 1, len(acl.Subjects)+1)
	for _, subject := range acl.Subjects {
		subjects = append(subjects, subject)
	}
	if acl.Write {
		return doc("_wperm", doc("$in", subjects))
	}
	return doc("_rperm", doc("$in", subjects))
}

// compared returns the column that Parse Server filters and sorts on. For two names that is not
// where it first stores a value, but where it puts an update.
func compared(path security.Path) string {
	switch column := mongolayout.Column(path); column {
	case "lastUsed":
		return "_last_used"
	case "timesUsed":
		return "times_used"
	default:
		return column
	}
}

func condition(c security.Condition) bson.D {
	column := compared(c.Path)
	values := make(bson.A, len(c.Values))
	for i, value := range c.Values {
		values[i] = stored(c.Path, value)
	}
	switch {
	case c.Op == security.ContainedBy:
		return doc("$nor", bson.A{doc(column, doc("$elemMatch", doc("$nin", values)))})
	case c.Op.TakesList():
		return doc(column, doc(string(c.Op), values))
	}
	if regex, ok := c.Values[0].(security.Regex); ok {
		return doc(column, bson.D{{Key: "$regex", Value: regex.Pattern}, {Key: "$options", Value: regex.Options}})
	}
	return doc(column, doc(string(c.Op), values[0]))
}

// stored returns a value as Parse Server stores it at a path. Documents compare in key order.
func stored(path security.Path, value security.Value) any {
	inside := path.Field.Type == security.TypeArray || len(path.Inside) > 0
	switch v := value.(type) {
	case string:
		if path.Field.Type == security.TypePointer {
			return path.Field.TargetClass + "$" + v
		}
	case security.Pointer:
		if inside {
			return bson.D{
				{Key: "__type", Value: "Pointer"},
				{Key: "className", Value: v.Class},
				{Key: "objectId", Value: v.ID},
			}
		}
		return v.Class + "$" + v.ID
	case security.GeoPoint:
		if inside {
			return bson.D{
				{Key: "__type", Value: "GeoPoint"},
				{Key: "latitude", Value: v.Latitude},
				{Key: "longitude", Value: v.Longitude},
			}
		}
		return position(v)
	case security.File:
		if inside {
			return bson.D{{Key: "__type", Value: "File"}, {Key: "name", Value: v.Name}}
		}
		return v.Name
	case []byte:
		return bson.Binary{Data: v}
	case security.List:
		// Only an empty list or object is compared as it is stored.
		return bson.A{}
	case security.Object:
		return bson.D{}
	}
	return value
}

func position(point security.GeoPoint) bson.A { return bson.A{point.Longitude, point.Latitude} }

func (r renderer) geo(geo security.Geo) bson.D {
	points := make(bson.A, len(geo.Points))
	for i, point := range geo.Points {
		points[i] = position(point)
	}
	switch {
	case geo.Shape == security.Near && r.nearestFirst:
		return bson.D{{Key: "$nearSphere", Value: points[0]}, {Key: "$maxDistance", Value: geo.Radians}}
	case geo.Shape == security.Near, geo.Shape == security.WithinSphere:
		return doc("$geoWithin", doc("$centerSphere", bson.A{points[0], geo.Radians}))
	case geo.Shape == security.WithinBox:
		return doc("$geoWithin", doc("$box", points))
	case geo.Shape == security.WithinPolygon:
		return doc("$geoWithin", doc("$polygon", points))
	}
	point := bson.D{{Key: "type", Value: "Point"}, {Key: "coordinates", Value: points[0]}}
	return doc("$geoIntersects", doc("$geometry", point))
}

func textSearch(text security.Text) bson.D {
	return doc("$text", struct {
		Term               string `bson:"$search"`
		Language           string `bson:"$language,omitempty"`
		CaseSensitive      bool   `bson:"$caseSensitive,omitempty"`
		DiacriticSensitive bool   `bson:"$diacriticSensitive,omitempty"`
	}{text.Term, text.Language, text.CaseSensitive, text.DiacriticSensitive})
}
