package stack

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

const (
	setName    = "rs0"
	setMembers = 3
	// electionTimeout is the milliseconds of silence after which a primary is replaced.
	electionTimeout = 3000
)

// A MongoSet is a replica set of three members that serve only TLS.
type MongoSet struct {
	Members []*Mongo

	caFile string
}

// StartMongoSet returns once the set has a primary.
func StartMongoSet(ctx context.Context) (*MongoSet, error) {
	s := &MongoSet{}
	if err := s.form(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *MongoSet) form(ctx context.Context) error {
	certificate, key, err := LoopbackCertificate()
	if err != nil {
		return err
	}
	files := map[string][]byte{"server.pem": slices.Concat(certificate, key), "ca.pem": certificate}
	var members bson.A
	for id := range setMembers {
		member, err := newMongo(ctx, MongoOptions{ReplicaSet: true, Flags: []string{
			"--tlsMode", "requireTLS", "--tlsCertificateKeyFile", "server.pem", "--tlsCAFile", "ca.pem",
			"--tlsAllowConnectionsWithoutCertificates",
		}})
		if err != nil {
			return err
		}
		member.Ready = member.listens
		if err := member.launch(ctx, files); err != nil {
			return err
		}
		s.Members = append(s.Members, member)
		members = append(members, bson.M{"_id": id, "host": member.Addr})
	}
	s.caFile = filepath.Join(s.Members[0].Dir, "ca.pem")
	settings := bson.M{"electionTimeoutMillis": electionTimeout, "heartbeatIntervalMillis": electionTimeout / 6}
	config := bson.M{"_id": setName, "members": members, "settings": settings}
	if _, err := s.run(ctx, s.Members[0], bson.D{{Key: "replSetInitiate", Value: config}}); err != nil {
		return err
	}
	_, err = s.Primary(ctx)
	return err
}

// Close kills every member and removes its folder.
func (s *MongoSet) Close() error {
	var failures []error
	for _, member := range s.Members {
		failures = append(failures, member.Close())
	}
	return errors.Join(failures...)
}

// URI returns the connection string of a database on this set.
func (s *MongoSet) URI(database string) string {
	var hosts []string
	for _, member := range s.Members {
		hosts = append(hosts, member.Addr)
	}
	return fmt.Sprintf("mongodb://%s/%s?replicaSet=%s%s", strings.Join(hosts, ","), database, setName, s.tlsOptions())
}

func (s *MongoSet) tlsOptions() string { return "&tls=true&tlsCAFile=" + url.QueryEscape(s.caFile) }

// run sends one member a command for the admin database.
func (s *MongoSet) run(ctx context.Context, member *Mongo, command bson.D) (bson.Raw, error) {
	if err := member.listens(ctx); err != nil {
		return nil, err
	}
	client, err := mongo.Connect(options.Client().ApplyURI(member.URI("admin") + s.tlsOptions()))
	if err != nil {
		return nil, err
	}
	defer func() { _ = client.Disconnect(ctx) }()
	return client.Database("admin").RunCommand(ctx, command).Raw()
}

// Primary waits until some member takes writes.
func (s *MongoSet) Primary(ctx context.Context) (primary *Mongo, err error) {
	err = poll(ctx, func(ctx context.Context) error {
		for _, member := range s.Members {
			hello, _ := s.run(ctx, member, bson.D{{Key: "hello", Value: 1}}) // One that is down is no primary.
			if isWritable, _ := hello.Lookup("isWritablePrimary").BooleanOK(); isWritable {
				primary = member
				return nil
			}
		}
		return errors.New("no primary yet")
	})
	return primary, err
}

// StepDown has the primary hand over to another member, as it does for maintenance.
func (s *MongoSet) StepDown(ctx context.Context) error {
	primary, err := s.Primary(ctx)
	if err != nil {
		return err
	}
	// This is refused while no secondary has caught up.
	return poll(ctx, func(ctx context.Context) error {
		_, err := s.run(ctx, primary, bson.D{
			{Key: "replSetStepDown", Value: 4}, {Key: "secondaryCatchUpPeriodSecs", Value: 3},
		})
		return err
	})
}
