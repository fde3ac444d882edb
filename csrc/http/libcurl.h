// The part of libcurl's interface that we use.
//
// The system's libcurl is loaded at the first request, so a build needs nothing of it, and a wheel
// carries no TLS library that would grow old. libcurl never changes these numbers and signatures,
// and tests/cpp/libcurl.cpp holds them against its header.
#pragma once

#include <cstddef>

#include "base/platform.h"
#include "base/shared_library.h"

namespace turboloader::http::curl {

struct Easy;
struct Multi;
struct Share;
struct List;

enum Option : int {  // NOLINT(performance-enum-size)
  kNetrc = 51,
  kSslVerifyPeer = 64,
  kSslVerifyHost = 81,
  kHttpVersion = 84,
  kBufferSize = 98,
  kNoSignal = 99,
  kConnectTimeoutMs = 156,
  kPathAsIs = 234,
  kSuppressConnectHeaders = 265,
  kWriteData = 10001,
  kUrl = 10002,
  kProxy = 10004,
  kUserAgent = 10018,
  kHttpHeader = 10023,
  kSslCert = 10025,
  kHeaderData = 10029,
  kCookieFile = 10031,
  kCaInfo = 10065,
  kSslKey = 10087,
  kCaPath = 10097,
  kShare = 10100,
  kWriteFunction = 20011,
  kHeaderFunction = 20079,
};

enum MultiOption : int {  // NOLINT(performance-enum-size)
  kMaxConnects = 6,
  kSocketData = 10002,
  kTimerData = 10005,
  kSocketFunction = 20001,
  kTimerFunction = 20004,
};

enum Code : int {  // NOLINT(performance-enum-size)
  kOk = 0,
  kUnsupportedProtocol = 1,
  kUrlMalformed = 3,
  kPartialFile = 18,
  kOutOfMemory = 27,
  kTimedOut = 28,
  kSslCertProblem = 58,
  kPeerFailedVerification = 60,
  kSslCaCertBadFile = 77,
};

constexpr int kInfoRedirectUrl = 0x100000 + 31;
constexpr int kGlobalDefault = 3;
constexpr int kHttpVersion11 = 2;
constexpr int kShareOptionShare = 1;
constexpr int kLockDataCookie = 2;
constexpr int kLockDataSslSession = 4;
constexpr int kSocketTimeout = -1;
constexpr int kIn = 1;  // These three are both what libcurl waits for and what it is told of.
constexpr int kOut = 2;
constexpr int kRemoveOrError = 4;

struct Message {  // There is only one kind, which says that a transfer is done.
  int kind;
  Easy* easy;
  union {
    void* unused;
    Code result;
  };
};

#define TURBOLOADER_CURL(result, name, ...) \
  result (*const name)(__VA_ARGS__) = library.find<result(__VA_ARGS__)>("curl_" #name)

struct Api {
  SharedLibrary library;
  TURBOLOADER_CURL(Code, global_init, long);
  TURBOLOADER_CURL(Easy*, easy_init, void);
  TURBOLOADER_CURL(Code, easy_setopt, Easy*, Option, ...);
  TURBOLOADER_CURL(Code, easy_getinfo, Easy*, int, ...);
  TURBOLOADER_CURL(const char*, easy_strerror, Code);
  TURBOLOADER_CURL(void, easy_cleanup, Easy*);
  TURBOLOADER_CURL(Multi*, multi_init, void);
  TURBOLOADER_CURL(int, multi_setopt, Multi*, MultiOption, ...);
  TURBOLOADER_CURL(int, multi_add_handle, Multi*, Easy*);
  TURBOLOADER_CURL(int, multi_remove_handle, Multi*, Easy*);
  TURBOLOADER_CURL(int, multi_socket_action, Multi*, int, int, int*);
  TURBOLOADER_CURL(Message*, multi_info_read, Multi*, int*);
  TURBOLOADER_CURL(int, multi_cleanup, Multi*);
  TURBOLOADER_CURL(Share*, share_init, void);
  TURBOLOADER_CURL(int, share_setopt, Share*, int, ...);
  TURBOLOADER_CURL(int, share_cleanup, Share*);
  TURBOLOADER_CURL(List*, slist_append, List*, const char*);
  TURBOLOADER_CURL(void, slist_free_all, List*);
};

#undef TURBOLOADER_CURL

// Throws std::runtime_error if the system has no libcurl.
inline const Api& api() {
  static const Api loaded = [] {
    const Api found{SharedLibrary(platform::kLibcurl)};
    found.global_init(kGlobalDefault);
    return found;
  }();
  return loaded;
}

}  // namespace turboloader::http::curl
