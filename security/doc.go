// Package security decides what a principal may see and change in a Parse app.
//
// [Policy.For] joins the operator's policy, the app's [Schema] and a [Principal] into an
// [Access]. For a class and an operation, an Access gives a refusal or a [View]: the rows and
// columns that are within reach. Everything a caller writes (a filter, an order, keys and
// includes) is parsed by a View into typed values, and readers take those, never a bare name.
//
// The package does no I/O. Of this module it imports only leaves, such as the error type.
//
// # Names for plugins
//
// A plugin needs few of the names here:
//
//   - To fail a call: [Error], [Errorf], [Denied], [Outage] and [AsError], with the values of [Code]
//     and [DenialKind].
//   - To say what a caller may reach: [NameFilter] and [Tenancy].
//   - To read rows: [Access.View] with an [Operation], then [View.Where], [View.Order] and
//     [View.Select] for the parts of a [Query]. [And] and [IDs] build a [Filter], and
//     [Selection.Shape] makes a [Row] fit for the caller.
//   - To describe a class: [View.Columns] and [Field].
//   - To configure an app in Go: [Policy], [ClassPolicy] and the types of their fields.
//
// The other names serve this module's own readers, writers and commands.
package security
