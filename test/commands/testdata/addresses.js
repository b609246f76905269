Parse.Cloud.beforeSave('Visit', (request) => request.object.set('savedFrom', request.ip));

Parse.Cloud.afterFind('Visit', (request) => {
  request.objects.forEach((visit) => visit.set('readFrom', request.ip));
  return request.objects;
});
