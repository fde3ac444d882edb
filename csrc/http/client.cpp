#include "http/client.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/platform.h"
#include "http/text.h"

namespace turboloader::http {
namespace {

using namespace std::chrono_literals;
using Target = remote::Request::Target;

constexpr uint64_t kMaxNoticeBytes = 1 << 14;  // A redirect or an error needs no longer a body.
constexpr Seconds kLongestPause = 10min;       // We wait no longer, whatever a server asks for.
constexpr Seconds kSilentWait = 5s;            // A longer wait is reported,
constexpr auto kReportPeriod = 30s;            // and then again so often.

remote::Answer answer_for(const std::string& path, Outcome outcome) {
  if (auto* const reply = std::get_if<Reply>(&outcome))
    return {std::move(reply->data), reply->version, {}, 0};
  const Failure& failure = std::get<Failure>(outcome);
  const bool needs_name = failure.code != 0 && failure.code != ESTALE;
  const std::string place = needs_name ? "cannot read " + remote::plain_url(path) + ": " : "";
  return {{}, {}, place + failure.why, failure.code};
}

std::string in_words(Seconds time) { return std::to_string(std::lround(time.count())) + " s"; }

}  // namespace

struct Client::Job : Fetch {
  explicit Job(Fetch fetch)
      : Fetch(std::move(fetch)),
        name(remote::plain_url(wanted.path)),
        root(name.substr(0, name.find('/', name.find("://") + 3))) {}

  const std::string name;
  const std::string root;
  size_t failures = 0;
  Clock::time_point first_failure;
  bool was_refused = false;
  bool was_moved = false;
  bool has_ended = false;
  Asking asking = Asking::kPlainly;
  std::optional<uint64_t> doubtful_size;  // An answer that may have been cut had this size.

  // These describe the present attempt.
  std::shared_ptr<Endpoint> endpoint;
  std::optional<std::string> redirect;
  int redirects = 0;  // It stays 0 while the redirect is one that was remembered.
  bool leads = false;
  bool asks_the_way = false;  // See the note in redirects.h.
  bool has_arrived = false;   // That brought the object itself.
};

Client::Client(Options options, Host host)
    : options_(std::move(options)),
      host_(std::move(host)),
      was_reached_(options_.was_reached),
      jitter_(Key{}.with(platform::process_id()).with(Clock::now().time_since_epoch().count())) {}

void Client::start(std::vector<remote::MergedRequest> requests) {
  std::vector<Fetch> fetches;
  fetches.reserve(requests.size());
  for (remote::MergedRequest& each : requests) {
    const auto merged = std::make_shared<const remote::MergedRequest>(std::move(each));
    fetches.push_back({merged->request,
                       {},
                       merged->priority,
                       [merged] { return merged->is_wanted(); },
                       [merged](Outcome outcome) {
                         merged->finish(answer_for(merged->request.path, std::move(outcome)));
                       }});
  }
  start(std::move(fetches));
}

void Client::start(std::vector<Fetch> fetches) {
  std::vector<JobPtr> jobs;
  jobs.reserve(fetches.size());
  for (Fetch& each : fetches) jobs.push_back(std::make_shared<Job>(std::move(each)));
  loop_->post([self = shared_from_this(), jobs = std::move(jobs)] {
    for (const JobPtr& job : jobs) {
      if (job->priority.is_urgent) {
        self->attempt(job);
      } else {
        self->queue_.emplace(job->priority.since, job);
      }
    }
    self->admit();
  });
}

// Runs a step of a job that is still wanted. Whatever happens, nobody is left waiting for it.
template <class Step>
void Client::guard(const JobPtr& job, const Step& step) {
  try {
    job->is_wanted() ? step() : end(job, std::nullopt);
  } catch (const std::bad_alloc&) {
    end(job, Failure{"there is no memory for the answer", ENOMEM});
  } catch (const std::exception& error) {
    end(job, Failure{error.what()});
  }
}

void Client::admit() {
  if (std::exchange(is_admitting_, true)) return;  // A job that ends at once comes back here.
  while (in_flight_ < options_.max_in_flight && !queue_.empty()) {
    const JobPtr job = std::move(queue_.extract(queue_.begin()).mapped());
    ++in_flight_;
    attempt(job);
  }
  is_admitting_ = false;
}

void Client::attempt(const JobPtr& job) {
  guard(job, [&] {
    Root& root = roots_[job->root];
    if (!root.endpoint || Clock::now() >= root.renewal) renew(job->root);
    if (!root.endpoint) return root.waiting.push_back(job);
    job->endpoint = root.endpoint;
    job->redirect = redirects_.find(job->name);
    job->redirects = 0;
    job->has_arrived = false;
    if (!job->redirect && !job->leads && redirects_.has_lapsed(job->name)) {
      const auto [others, is_first] = followers_.try_emplace(job->name);
      if (!is_first) return others->second.push_back(job);
      job->leads = true;
    }
    send(job);
  });
}

void Client::renew(const std::string& name) {
  Root& root = roots_[name];
  if (root.is_renewing) return;
  const auto find = [self = shared_from_this(), name, region = root.region,
                     was_refused = root.was_refused] {
    auto found = self->host_.find_endpoint(name, region, was_refused);
    self->loop_->post([self, name, found] { self->take_endpoint(name, found); });
  };
  platform::start_thread("turbo-endpoint", find).detach();
  root.is_renewing = true;
  root.was_refused = false;
}

// Until there is a new endpoint, the old one serves.
void Client::take_endpoint(const std::string& name, std::variant<Endpoint, Failure> found) {
  Root& root = roots_[name];
  root.is_renewing = false;
  root.renewal = Clock::now() + std::chrono::duration_cast<Clock::duration>(options_.renewal);
  auto* const endpoint = std::get_if<Endpoint>(&found);
  // A refusal that came meanwhile has not been heeded yet.
  if (endpoint != nullptr && !root.was_refused)
    root.endpoint = std::make_shared<Endpoint>(std::move(*endpoint));
  for (const JobPtr& job : std::exchange(root.waiting, {})) {
    if (endpoint != nullptr) {
      attempt(job);
    } else {
      guard(job, [&] { retry(job, std::get<Failure>(found)); });
    }
  }
}

void Client::send(const JobPtr& job) {
  Endpoint& endpoint = *job->endpoint;
  const bool is_of_object = job->listing.empty();
  if (is_of_object && job->name == job->root && !Url(job->name).is_http())
    return end(job, Reply{});  // A bucket is no object.
  Request request =
      endpoint.request_for(is_of_object ? addresses_.find(job->name) : job->listing, is_of_object);
  const bool is_trusted = !job->redirect || shares_credentials(request.url, *job->redirect);
  if (job->redirect) request.url = *job->redirect;
  if (!is_trusted) request.headers.clear();
  const bool is_remembered = job->redirect && job->redirects == 0;
  job->asks_the_way = is_trusted && !is_remembered && !job->has_arrived &&
                      job->wanted.target != Target::kWhole &&
                      roots_[job->root].redirects.value_or(endpoint.redirects);
  if (job->asks_the_way) {
    request.max_body_bytes = kMaxNoticeBytes;
  } else {
    ask_for(job->wanted, job->asking, request);
  }
  if (is_trusted && endpoint.signer) endpoint.signer->sign(request, std::time(nullptr));
  loop_->send(std::make_unique<Exchange>(request, endpoint.connection, session_), job->is_wanted,
              [self = shared_from_this(), job](Response response) {
                self->guard(job, [&] { self->take_response(job, std::move(response)); });
              });
}

void Client::take_response(const JobPtr& job, Response response) {
  if (follow(job, response)) return;
  if (job->asks_the_way && response.status == 200) {
    if (!job->redirect) roots_[job->root].redirects = false;
    job->has_arrived = true;
    return send(job);
  }
  const bool expects_gzip =
      !response.header("content-encoding").empty() && addresses_.expects_gzip(job->name);
  if (job->asking != Asking::kWithoutRange &&
      may_be_of_encoding(job->wanted, response, expects_gzip)) {
    job->asking = Asking::kWithoutRange;
    return send(job);
  }
  Outcome outcome = interpret(job->wanted, std::move(response), expects_gzip);
  if (auto* const reply = std::get_if<Reply>(&outcome)) {
    was_reached_ = true;
    // Without a length, an answer counts as whole only if the next one ends at the same place.
    if (reply->may_be_cut && reply->version && job->doubtful_size != reply->version->size) {
      job->doubtful_size = reply->version->size;
      job->asking = std::max(job->asking, Asking::kForSize);
      outcome = Failure{"the server's answers end at different places", ECONNABORTED, true};
    } else if (job->listing.empty()) {
      outcome = checked(job->wanted, std::move(*reply));
    }
  }
  take_outcome(job, std::move(outcome));
}

// Returns false if the response sends us nowhere else.
bool Client::follow(const JobPtr& job, const Response& response) {
  const Bytes region = response.header("x-amz-bucket-region");
  if (response.status >= 300 && !region.empty() && !job->endpoint->region.empty() &&
      region != job->endpoint->region && !std::exchange(job->was_moved, true)) {
    roots_[job->root].region = region;
    drop_endpoint(*job, false);
    release_followers(*job);
    attempt(job);
    return true;
  }
  if (response.redirect.empty()) return false;
  if (const int most = job->endpoint->max_redirects; ++job->redirects > most) {
    end(job,
        Failure{"the server redirects more than the " + std::to_string(most) + " times allowed"});
  } else if (!Url(response.redirect).is_http()) {
    end(job, Failure{"the server redirects to a place that is not on the web"});
  } else {
    job->redirect = response.redirect.substr(0, response.redirect.find('#'));
    send(job);
  }
  return true;
}

void Client::take_outcome(const JobPtr& job, Outcome outcome) {
  auto* const failure = std::get_if<Failure>(&outcome);
  const auto* const reply = std::get_if<Reply>(&outcome);
  const bool is_found =
      reply != nullptr && reply->version && !reply->is_page && job->listing.empty();
  const bool was_remembered = job->redirect && job->redirects == 0;
  if (!was_remembered && reply != nullptr) {
    redirects_.keep(job->name, is_found ? job->redirect : std::nullopt);
  } else if (was_remembered && is_found) {
    redirects_.confirm(job->name);
  } else if (was_remembered) {
    // It may have expired early. A passing fault gets two more chances.
    const bool is_passing = failure != nullptr && failure->is_transient;
    if (!is_passing || job->failures >= 2) redirects_.expire(job->name, *job->redirect);
    if (!is_passing) {
      roots_[job->root].redirects = true;
      return attempt(job);
    }
  }
  failure != nullptr ? retry(job, std::move(*failure)) : end(job, std::move(outcome));
}

void Client::drop_endpoint(const Job& job, bool was_refused) {
  Root& root = roots_[job.root];
  if (root.endpoint != job.endpoint) return;  // Another job has seen to it.
  root.endpoint = nullptr;
  root.was_refused = was_refused;
}

void Client::retry(const JobPtr& job, Failure failure) {
  if (failure.blames_credentials) {
    drop_endpoint(*job, true);
    failure.is_transient |= !std::exchange(job->was_refused, true);
  }
  if (!failure.is_transient) return end(job, std::move(failure));
  if (job->failures++ == 0) job->first_failure = Clock::now();
  const std::vector<Seconds>& pauses = options_.pauses;
  const Seconds waited = Clock::now() - job->first_failure;
  if (job->failures > pauses.size() && (!was_reached_ || waited >= options_.patience)) {
    failure.why += ", " + std::to_string(job->failures) + " times in " + in_words(waited);
    return end(job, std::move(failure));
  }
  const Seconds usual = pauses.at(std::min(job->failures, pauses.size()) - 1);
  const Seconds pause = std::min(failure.pause, kLongestPause) + usual * jitter_.uniform(0.5, 1);
  if (waited + pause > kSilentWait) report(*job, failure, pause);
  // Its followers stay behind it, so that a server which limits our rate is asked only once.
  loop_->wait(pause, job->is_wanted, [self = shared_from_this(), job] { self->attempt(job); });
}

void Client::report(const Job& job, const Failure& failure, Seconds pause) {
  if (Clock::now() < next_report_) return;
  next_report_ = Clock::now() + kReportPeriod;
  const std::string message = "waiting for " + job.name + ": " + failure.why +
                              "; the next attempt is in " + in_words(pause);
  platform::start_thread("turbo-report", [self = shared_from_this(), message] {
    self->host_.report_waiting(message);
  }).detach();
}

void Client::release_followers(Job& job) {
  if (!std::exchange(job.leads, false)) return;
  const std::vector<JobPtr> followers = std::move(followers_.extract(job.name).mapped());
  for (const JobPtr& each : followers) attempt(each);
}

void Client::end(const JobPtr& job, std::optional<Outcome> outcome) {
  if (job->has_ended) return;
  if (outcome) job->finish(std::move(*outcome));
  job->has_ended = true;
  release_followers(*job);
  if (job->priority.is_urgent) return;
  --in_flight_;
  admit();
}

}  // namespace turboloader::http
