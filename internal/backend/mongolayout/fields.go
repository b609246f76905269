package mongolayout

import (
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

var storedTypes = map[string]security.FieldType{
	"string": security.TypeString, "number": security.TypeNumber, "boolean": security.TypeBoolean,
	"date": security.TypeDate, "object": security.TypeObject, "map": security.TypeObject,
	"array": security.TypeArray, "geopoint": security.TypeGeoPoint, "file": security.TypeFile,
	"bytes": security.TypeBytes, "polygon": security.TypePolygon,
}

// Field reads a column's type as _SCHEMA spells it: "string", "*Class" or "relation<Class>".
func Field(name, storedType string) (security.Field, bool) {
	if target, ok := strings.CutPrefix(storedType, "*"); ok {
		return security.Field{Name: name, Type: security.TypePointer, TargetClass: target}, true
	}
	if target, ok := strings.CutPrefix(storedType, "relation<"); ok {
		target = strings.TrimSuffix(target, ">")
		return security.Field{Name: name, Type: security.TypeRelation, TargetClass: target}, true
	}
	kind, ok := storedTypes[storedType]
	return security.Field{Name: name, Type: kind}, ok
}

// systemFields are the columns that Parse Server gives its own classes, whether or not _SCHEMA
// lists them. Classes that no caller can reach are left out.
var systemFields = map[string]string{
	"_User": "username:string password:string email:string emailVerified:boolean authData:object",
	"_Role": "name:string users:relation<_User> roles:relation<_Role>",
	"_Installation": "installationId:string deviceToken:string channels:array deviceType:string pushType:string " +
		"GCMSenderId:string timeZone:string localeIdentifier:string badge:number appVersion:string appName:string " +
		"appIdentifier:string parseVersion:string",
	"_Session": "user:*_User installationId:string sessionToken:string expiresAt:date createdWith:object",
	"_Product": "productIdentifier:string download:file downloadName:string icon:file " +
		"order:number title:string subtitle:string",
	"_Audience":  "name:string query:string lastUsed:date timesUsed:number",
	"_JobStatus": "jobName:string source:string status:string message:string params:object finishedAt:date",
	"_JobSchedule": "jobName:string description:string params:string startAfter:string daysOfWeek:array " +
		"timeOfDay:string lastRun:number repeatMinutes:number",
}

// CommonFields is how many of [BuiltInFields] every class has. _SCHEMA cannot change those.
const CommonFields = 4

// BuiltInFields returns the columns with which a class's schema starts.
func BuiltInFields(class string) []security.Field {
	fields := []security.Field{
		{Name: "objectId", Type: security.TypeString},
		{Name: "createdAt", Type: security.TypeDate},
		{Name: "updatedAt", Type: security.TypeDate},
		{Name: "ACL", Type: security.TypeACL},
	}
	for entry := range strings.FieldsSeq(systemFields[class]) {
		name, storedType, _ := strings.Cut(entry, ":")
		field, _ := Field(name, storedType)
		fields = append(fields, field)
	}
	return fields
}
