Parse.Cloud.beforeLogin((request) => {
  throw new Parse.Error(141, `Signing in from ${request.ip} is not allowed.`);
});

Parse.Cloud.beforeSave('Visit', (request) => request.object.set('savedFrom', request.ip));

Parse.Cloud.afterFind('Visit', (request) => {
  request.objects.forEach((visit) => visit.set('readFrom', request.ip));
  return request.objects;
});
