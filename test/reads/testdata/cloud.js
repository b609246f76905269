Parse.Cloud.afterFind("Thinned", ({ objects }) => objects.filter((row) => row.get("n") % 10 !== 0));
