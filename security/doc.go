// Package security decides what a principal may see and change in a Parse app.
//
// [Policy.For] joins the operator's policy, the app's [Schema] and a [Principal] into an
// [Access]. For a class and an operation, an Access gives a refusal or a [View]: the rows and
// columns that are within reach. Everything a caller writes (a filter, an order, keys and
// includes) is parsed by a View into typed values, and readers take those, never a bare name.
//
// The package does no I/O and imports no other layer of this module.
package security
