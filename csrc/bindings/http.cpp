// The bridge to turboloader/_io/remote, which finds endpoints and credentials for the client.
#include <pybind11/chrono.h>
#include <pybind11/stl.h>

#include "bindings/arrays.h"
#include "bindings/module.h"
#include "http/fetch_all.h"

namespace turboloader::bindings {
namespace {

using namespace py::literals;
using namespace http;
using Target = remote::Request::Target;
using Version = std::pair<uint64_t, int64_t>;

Client::Host host_of(py::object find_endpoint, py::object report_waiting) {
  using Found = std::variant<Endpoint, Failure>;
  const auto find = [function = hold(std::move(find_endpoint))](
                        const std::string& root, const std::string& region, bool was_refused) {
    const WithGil gil;
    try {
      const py::object found = call(function, py::make_tuple(py::bytes(root), region, was_refused));
      return py::isinstance<Endpoint>(found) ? Found(found.cast<Endpoint>())
                                             : Found(found.cast<Failure>());
    } catch (const std::exception&) {
      return Found(Failure{"its credentials cannot be found"});
    }
  };
  const auto report = [function = hold(std::move(report_waiting))](const std::string& message) {
    const WithGil gil;
    try {
      call(function, py::make_tuple(readable(message)));
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): nobody is there to tell.
    }
  };
  return {find, report};
}

// Each result is a Failure, None if there is no such object or no outcome, or else the data, the
// version and whether it is a web page.
py::list fetch(Client& client, std::vector<Fetch> fetches, std::optional<int> tolerated) {
  std::vector<std::optional<Outcome>> outcomes;
  {
    const WithoutGil released;
    outcomes = fetch_all(client, std::move(fetches), tolerated, check_signals);
  }
  py::list results;
  for (const std::optional<Outcome>& each : outcomes) {
    const Reply* const reply = each ? std::get_if<Reply>(&*each) : nullptr;
    if (each && reply == nullptr) {
      results.append(std::get<Failure>(*each));
    } else if (reply == nullptr || !reply->version) {
      results.append(py::none());
    } else {
      const Version version{reply->version->size, reply->version->tag};
      results.append(py::make_tuple(to_bytes(reply->data), version, reply->is_page));
    }
  }
  return results;
}

Fetch fetch_of(Target target, std::string path) {
  Fetch fetch;
  fetch.wanted.target = target;
  fetch.wanted.path = std::move(path);
  return fetch;
}

void bind_fetch(py::module_& module) {
  py::classh<Fetch>(module, "Fetch")
      .def_static(
          "version", [](std::string path) { return fetch_of(Target::kVersion, std::move(path)); },
          "path"_a)
      .def_static(
          "whole",
          [](std::string path, std::string listing) {
            Fetch fetch = fetch_of(Target::kWhole, std::move(path));
            fetch.listing = std::move(listing);
            return fetch;
          },
          "path"_a, "listing"_a = "")
      .def_static(
          "range",
          [](std::string path, Version version, uint64_t offset, uint64_t size) {
            Fetch fetch;
            fetch.wanted = {
                Target::kRange, std::move(path), {version.first, version.second}, offset, size};
            return fetch;
          },
          "path"_a, "version"_a, "offset"_a, "size"_a);
  py::classh<Failure>(module, "Failure")
      .def(py::init([](std::string why, int code, bool is_transient) {
             return Failure{std::move(why), code, is_transient};
           }),
           "why"_a, "code"_a, "is_transient"_a = false)
      .def_readonly("why", &Failure::why)
      .def_readonly("code", &Failure::code);
}

void bind_endpoint(py::module_& module) {
  py::classh<ConnectionOptions>(module, "ConnectionOptions")
      .def(py::init<std::optional<std::string>, bool, bool, bool, std::string, std::string,
                    std::string, std::string, Seconds, Seconds>(),
           "proxy"_a, "uses_netrc"_a, "verifies_certificate"_a, "verifies_host"_a, "ca_file"_a,
           "ca_folder"_a, "certificate_file"_a, "key_file"_a, "connect_timeout"_a,
           "read_timeout"_a);
  py::classh<Signer>(module, "Signer")
      .def(py::init<std::string, std::string, std::string, std::string>(), "key"_a, "secret"_a,
           "region"_a, "service"_a);
  py::classh<Endpoint>(module, "Endpoint")
      .def(py::init([](ConnectionOptions connection, Headers headers, std::string url,
                       bool quotes_slashes, bool redirects, int max_redirects, std::string region,
                       Headers object_headers, std::string object_query,
                       std::optional<Signer> signer) {
             return Endpoint{std::move(url),
                             quotes_slashes,
                             redirects,
                             max_redirects,
                             std::move(region),
                             std::move(headers),
                             std::move(object_headers),
                             std::move(object_query),
                             std::move(signer),
                             std::move(connection)};
           }),
           "connection"_a, "headers"_a, "url"_a = "", "quotes_slashes"_a = false,
           "redirects"_a = false, "max_redirects"_a = Endpoint().max_redirects, "region"_a = "",
           "object_headers"_a = Headers(), "object_query"_a = "", "signer"_a = py::none());
}

}  // namespace

void bind_http(py::module_& module) {
  bind_fetch(module);
  bind_endpoint(module);
  py::classh<Client>(module, "HttpClient")
      .def(py::init([](size_t max_in_flight, std::vector<Seconds> pauses, Seconds patience,
                       bool was_reached, Seconds renewal, py::object find_endpoint,
                       py::object report_waiting) {
             return std::make_shared<Client>(
                 Client::Options{max_in_flight, std::move(pauses), patience, was_reached, renewal},
                 host_of(std::move(find_endpoint), std::move(report_waiting)));
           }),
           "max_in_flight"_a, "pauses"_a, "patience"_a, "was_reached"_a, "renewal"_a,
           "find_endpoint"_a, "report_waiting"_a)
      .def("fetch", fetch, "fetches"_a, "tolerated"_a = py::none())
      .def(
          "add_address",
          [](Client& client, std::string name, std::string address) {
            client.addresses().add(std::move(name), std::move(address));
          },
          "name"_a, "address"_a)
      .def(
          "address_of", [](Client& client, Bytes name) { return client.addresses().find(name); },
          "name"_a)
      .def(
          "expect_gzip_in",
          [](Client& client, std::string folder) {
            client.addresses().expect_gzip_in(std::move(folder));
          },
          "folder"_a);
}

}  // namespace turboloader::bindings
