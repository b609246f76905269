// One class for each way in which an app's find triggers could get past a probe.
const { beforeFind, afterFind, define } = Parse.Cloud;

function narrow({ query, master }) {
  if (!master) query.equalTo('tenant', 'mine');
}

beforeFind('Idle', () => {});
beforeFind('Narrows', narrow);
beforeFind('Skips', () => {}, { skipWithMasterKey: true });
beforeFind('Replaces', () => new Parse.Query('Replaces'));
beforeFind('Copies', ({ query }) => Parse.Query.fromJSON('Copies', { where: query.toJSON().where }));
beforeFind('Raises', ({ query }) => {
  query.limit(5000).ascending('createdAt');
});
beforeFind('Throws', ({ user }) => user.id);
beforeFind('Mimics', () => {
  throw new TypeError("Cannot read properties of null (reading 'objectId')");
});
beforeFind('Validates', () => {}, { requireUser: true, validateMasterKey: true });
beforeFind('Answers', () => []);

afterFind('AfterIdle', () => {});
afterFind('AfterKeeps', ({ objects }) => objects);
afterFind('AfterDrops', () => []);
afterFind('AfterSkips', () => [], { skipWithMasterKey: true });
afterFind('AfterThrows', ({ user }) => user.id);
afterFind('AfterFlattens', ({ objects }) => objects.map((object) => object.toJSON()));
afterFind('AfterRebuilds', ({ objects }) => objects.map((object) => new Parse.Object({ objectId: object.id })));
afterFind('AfterUnnames', ({ objects }) => {
  for (const object of objects) delete object.className;
});

beforeFind('Both', () => {});
afterFind('Both', ({ objects }) => objects);

beforeFind(Parse.User, () => {});
afterFind(Parse.Role, ({ objects }) => objects);

Parse.Cloud.beforeSave('Saves', () => {});

// Audited shows whether a probe hands the app's code a row.
const audited = { rows: 0, values: 0 };
beforeFind('Audited', () => {});
afterFind('Audited', ({ objects }) => {
  audited.rows += objects.filter((object) => object.id).length;
  audited.values += objects.filter((object) => object.has('tenant')).length;
});
define('audited', () => audited);

define('deploy', ({ params }) => {
  beforeFind(params.className, narrow);
});
