// A Client reads the objects of one store, over HTTP, from S3 or from GCS.
//
// A fetch waits for one of a limited number of places, and keeps it until it ends. Each attempt at
// it needs the endpoint of its bucket or host, which the host language finds, and may follow
// redirects. All of that happens on the event loop, except for the calls to the host language:
// those may be slow, so each has a thread of its own.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "base/random.h"
#include "http/endpoint.h"
#include "http/event_loop.h"
#include "http/redirects.h"
#include "http/replies.h"

namespace turboloader::http {

struct Fetch {
  remote::Request wanted;
  std::string listing;  // If it is not empty, this URL is fetched whole, in place of the object.
  remote::Priority priority;
  std::function<bool()> is_wanted;
  std::function<void(Outcome)> finish;  // This is called once, unless it is no longer wanted.
};

class Client : public std::enable_shared_from_this<Client> {
 public:
  struct Options {
    size_t max_in_flight = 0;
    std::vector<Seconds> pauses;  // A retry follows each of these, and then the last is repeated
    Seconds patience{};           // for so long, if the store is known to be there.
    bool was_reached = false;
    Seconds renewal{};  // Endpoints are asked for again so often, to keep credentials fresh.
  };
  struct Host {
    // `region` is empty unless the server has named one.
    std::function<std::variant<Endpoint, Failure>(const std::string& root,
                                                  const std::string& region, bool was_refused)>
        find_endpoint;
    std::function<void(const std::string& message)> report_waiting;
  };

  Client(Options options, Host host);

  // Any thread may call these. Neither of the first two waits.
  void start(std::vector<Fetch> fetches);
  void start(std::vector<remote::MergedRequest> requests);
  AddressBook& addresses() { return addresses_; }

 private:
  struct Job;
  using JobPtr = std::shared_ptr<Job>;
  struct Root {  // This is a bucket or a host.
    std::shared_ptr<Endpoint> endpoint;
    Clock::time_point renewal;
    bool is_renewing = false;
    bool was_refused = false;
    std::string region;
    std::vector<JobPtr> waiting;
    std::optional<bool> redirects;  // This overrules the endpoint's, once we have seen otherwise.
  };

  template <class Step>
  void guard(const JobPtr& job, const Step& step);
  void admit();
  void attempt(const JobPtr& job);
  void renew(const std::string& name);
  void take_endpoint(const std::string& name, std::variant<Endpoint, Failure> found);
  void send(const JobPtr& job);
  void take_response(const JobPtr& job, Response response);
  bool follow(const JobPtr& job, const Response& response);
  void take_outcome(const JobPtr& job, Outcome outcome);
  void drop_endpoint(const Job& job, bool was_refused);
  void retry(const JobPtr& job, Failure failure);
  void report(const Job& job, const Failure& failure, Seconds pause);
  void release_followers(Job& job);
  void end(const JobPtr& job, std::optional<Outcome> outcome);

  const Options options_;
  const Host host_;
  const std::shared_ptr<EventLoop> loop_ = EventLoop::of_this_process();
  AddressBook addresses_;

  // The rest belongs to the loop.
  Session session_;
  std::multimap<Clock::time_point, JobPtr> queue_;
  size_t in_flight_ = 0;
  bool is_admitting_ = false;
  bool was_reached_;
  std::map<std::string, Root> roots_;
  Redirects redirects_;
  std::map<std::string, std::vector<JobPtr>>
      followers_;  // They wait to learn an object's redirect.
  Draws jitter_;
  Clock::time_point next_report_;
};

}  // namespace turboloader::http
