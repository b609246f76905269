// Each class holds the same rows as Job, or as Mixed, under another trigger.
for (const name of ["Job", "Mixed"]) {
  Parse.Cloud.beforeFind(`${name}Watched`, ({ query }) => void query.notEqualTo("state", "never"));
  Parse.Cloud.afterFind(`${name}Watched`, ({ objects }) => objects);
}
Parse.Cloud.beforeFind("JobReplaced", ({ query }) => new Parse.Query(query.className).notEqualTo("state", "never"));
