// Each class holds the same rows as Job, or as Mixed, under another trigger.
for (const name of ["Job", "Mixed"]) {
  Parse.Cloud.beforeFind(`${name}Watched`, ({ query }) => void query.notEqualTo("state", "never"));
  Parse.Cloud.afterFind(`${name}Watched`, ({ objects }) => objects);
}
Parse.Cloud.beforeFind("JobReplaced", ({ query }) => new Parse.Query(query.className).notEqualTo("state", "never"));
// Parse Server drops the class of each pointer in a column that is set.
Parse.Cloud.afterFind("JobCopied", ({ objects }) => objects.map((job) => job.set("info", { ...job.get("info") })));
