#pragma STDC FP_CONTRACT OFF
#include <metal_stdlib>
#include <metal_math>
#include <metal_texture>
using namespace metal;
uint2 f32tof16_0(float2 value_0)
{
    thread uint2 result_0;
    int i_0 = int(0);
    for(;;)
    {
        if(i_0 < int(2))
        {
        }
        else
        {
            break;
        }
        result_0[i_0] = (as_type<ushort>((half)((value_0[i_0]))));
        i_0 = i_0 + int(1);
    }
    return result_0;
}
struct Constants_0
{
    ulong arguments_0;
    int variant_0;
    int slice_0;
    int grid_x_0;
    int grid_z_0;
};
struct KernelContext_0
{
    Constants_0 constant* constants_0;
    array<float, int(640)> threadgroup* features_0;
    uint _S1;
    uint _S2;
    array<float, int(64)> threadgroup* of_subgroup_0;
};
float or_else_0(float device* numbers_0, int index_0, float absent_0, KernelContext_0 thread* kernelContext_0)
{
    bool _S3 = numbers_0 != nullptr;
    float device* _S4;
    if(_S3)
    {
        _S4 = numbers_0 + index_0;
    }
    else
    {
        _S4 = (float device*)kernelContext_0->constants_0->arguments_0;
    }
    float number_0 = *_S4;
    float _S5;
    if(_S3)
    {
        _S5 = number_0;
    }
    else
    {
        _S5 = absent_0;
    }
    return _S5;
}
struct Scaling_0
{
    float device* weight_0;
    float device* bias_0;
    int first_weight_0;
    float mean_0;
    float factor_0;
};
struct NormArgs_0
{
    bool present_0;
    bool center_0;
    float epsilon_0;
    float device* weight_1;
    float device* bias_1;
    bool per_run_0;
};
struct Team_0
{
    int rank_0;
    int size_0;
};
Scaling_0 Scaling_x24init_0(float device* weight_2, float device* bias_2, int first_weight_1, float mean_1, float factor_1)
{
    thread Scaling_0 _S6;
    (&_S6)->weight_0 = weight_2;
    (&_S6)->bias_0 = bias_2;
    (&_S6)->first_weight_0 = first_weight_1;
    (&_S6)->mean_0 = mean_1;
    (&_S6)->factor_0 = factor_1;
    return _S6;
}
float SharedRow_at_0(int index_1, KernelContext_0 thread* kernelContext_1)
{
    return (*kernelContext_1->features_0)[index_1];
}
int Team_share_0(const Team_0 thread* this_0, float value_1, KernelContext_0 thread* kernelContext_2)
{
    threadgroup_barrier(mem_flags::mem_threadgroup);
    if((kernelContext_2->_S1) == 0U)
    {
        uint _S7 = uint(this_0->rank_0) / kernelContext_2->_S2;
        (*kernelContext_2->of_subgroup_0)[_S7] = value_1;
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);
    uint _S8 = uint(this_0->size_0) / kernelContext_2->_S2;
    return int(_S8);
}
float Team_sum_0(const Team_0 thread* this_1, float value_2, KernelContext_0 thread* kernelContext_3)
{
    float _S9 = simd_sum(value_2);
    int _S10 = Team_share_0(this_1, _S9, kernelContext_3);
    int i_1 = _S10 - int(1);
    float total_0 = 0.0f;
    for(;;)
    {
        if(i_1 >= int(0))
        {
        }
        else
        {
            break;
        }
        float total_1 = total_0 + (*kernelContext_3->of_subgroup_0)[i_1];
        i_1 = i_1 - int(1);
        total_0 = total_1;
    }
    return total_0;
}
Scaling_0 scaling_of_0(int width_0, const NormArgs_0 thread* norm_0, const Team_0 thread* team_0, int run_0, KernelContext_0 thread* kernelContext_4)
{
    thread Scaling_0 scaling_0;
    float device* _S11 = norm_0->weight_1;
    float device* _S12 = norm_0->bias_1;
    int i_2;
    if(norm_0->per_run_0)
    {
        i_2 = run_0 * width_0;
    }
    else
    {
        i_2 = int(0);
    }
    Scaling_0 _S13 = Scaling_x24init_0(_S11, _S12, i_2, 0.0f, 1.0f);
    scaling_0 = _S13;
    if(!norm_0->present_0)
    {
        return scaling_0;
    }
    if(norm_0->center_0)
    {
        i_2 = team_0->rank_0;
        for(;;)
        {
            if(i_2 < width_0)
            {
            }
            else
            {
                break;
            }
            float _S14 = SharedRow_at_0(i_2, kernelContext_4);
            (&scaling_0)->mean_0 = (&scaling_0)->mean_0 + _S14;
            i_2 = i_2 + team_0->size_0;
        }
        float _S15 = Team_sum_0(team_0, (&scaling_0)->mean_0, kernelContext_4);
        (&scaling_0)->mean_0 = _S15 / float(width_0);
    }
    float squares_0 = 0.0f;
    i_2 = team_0->rank_0;
    for(;;)
    {
        if(i_2 < width_0)
        {
        }
        else
        {
            break;
        }
        float _S16 = SharedRow_at_0(i_2, kernelContext_4);
        float x_0 = _S16 - (&scaling_0)->mean_0;
        float _S17 = fma(x_0, x_0, squares_0);
        int i_3 = i_2 + team_0->size_0;
        squares_0 = _S17;
        i_2 = i_3;
    }
    float _S18 = Team_sum_0(team_0, squares_0, kernelContext_4);
    (&scaling_0)->factor_0 = rsqrt(_S18 / float(width_0) + norm_0->epsilon_0);
    return scaling_0;
}
Team_0 Team_x24init_0(int rank_1, int size_1)
{
    thread Team_0 _S19;
    (&_S19)->rank_0 = rank_1;
    (&_S19)->size_0 = size_1;
    return _S19;
}
struct Rows_0
{
    float device* data_0;
    long stride_0;
};
float device* row_of_0(const Rows_0 thread* rows_0, int row_0)
{
    return rows_0->data_0 + long(row_0) * rows_0->stride_0;
}
float Scaling_of_0(const Scaling_0 thread* this_2, float x_1, int index_2, KernelContext_0 thread* kernelContext_5)
{
    float _S20 = (x_1 - this_2->mean_0) * this_2->factor_0;
    int _S21 = this_2->first_weight_0 + index_2;
    float _S22 = or_else_0(this_2->weight_0, _S21, 1.0f, kernelContext_5);
    float _S23 = _S20 * _S22;
    float _S24 = or_else_0(this_2->bias_0, _S21, 0.0f, kernelContext_5);
    return _S23 + _S24;
}
struct HeadArgs_0
{
    Rows_0 in_0;
    int width_1;
    NormArgs_0 norm_1;
    ulong device* turns_0;
    int pairs_0;
    int first_rotated_0;
    bool adjacent_0;
    bool rope_first_0;
    float magnitude_0;
};
void normalize_head_0(HeadArgs_0 device* given_0, const Team_0 thread* team_1, int head_0, KernelContext_0 thread* kernelContext_6)
{
    thread NormArgs_0 _S25 = given_0->norm_1;
    Scaling_0 _S26 = scaling_of_0(given_0->width_1, &_S25, team_1, head_0, kernelContext_6);
    int i_4 = team_1->rank_0;
    for(;;)
    {
        if(i_4 < (given_0->width_1))
        {
        }
        else
        {
            break;
        }
        float _S27 = (*kernelContext_6->features_0)[i_4];
        thread Scaling_0 _S28 = _S26;
        float _S29 = Scaling_of_0(&_S28, _S27, i_4, kernelContext_6);
        (*kernelContext_6->features_0)[i_4] = _S29;
        i_4 = i_4 + team_1->size_0;
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);
    return;
}
void rotate_head_0(HeadArgs_0 device* given_1, const Team_0 thread* team_2, int position_0, KernelContext_0 thread* kernelContext_7)
{
    int pair_0 = team_2->rank_0;
    for(;;)
    {
        if(pair_0 < (given_1->pairs_0))
        {
        }
        else
        {
            break;
        }
        float angle_0 = float(int((ulong(position_0) * *(given_1->turns_0 + pair_0)) >> 32U)) * 1.46291811997656396e-09f;
        float2 turn_0 = float2(cos(angle_0), sin(angle_0)) * float2(given_1->magnitude_0) ;
        int _S30 = given_1->first_rotated_0;
        int _S31;
        if(given_1->adjacent_0)
        {
            _S31 = int(2) * pair_0;
        }
        else
        {
            _S31 = pair_0;
        }
        int first_0 = _S30 + _S31;
        int second_0;
        if(given_1->adjacent_0)
        {
            second_0 = first_0 + int(1);
        }
        else
        {
            second_0 = first_0 + given_1->pairs_0;
        }
        float x_2 = (*kernelContext_7->features_0)[first_0];
        float y_0 = (*kernelContext_7->features_0)[second_0];
        float _S32 = turn_0.x;
        float _S33 = turn_0.y;
        (*kernelContext_7->features_0)[first_0] = (*kernelContext_7->features_0)[first_0] * _S32 - (*kernelContext_7->features_0)[second_0] * _S33;
        (*kernelContext_7->features_0)[second_0] = x_2 * _S33 + y_0 * _S32;
        pair_0 = pair_0 + team_2->size_0;
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);
    return;
}
struct CachedHead_0
{
    ulong start_0;
    int blocks_0;
    bool bytes_0;
    bool is_keys_0;
};
struct CacheArgs_0
{
    long offset_0;
    int head_bytes_0;
    int width_2;
    int blocks_1;
    bool bytes_1;
    bool latent_0;
};
CachedHead_0 CachedHead_x24init_0(CacheArgs_0 device* cache_0, bool keys_0, ulong page_0, int head_1)
{
    thread CachedHead_0 _S34;
    (&_S34)->start_0 = page_0 + ulong(cache_0->offset_0 + long(head_1 * cache_0->head_bytes_0));
    (&_S34)->blocks_0 = cache_0->blocks_1;
    (&_S34)->bytes_0 = cache_0->bytes_1;
    (&_S34)->is_keys_0 = keys_0;
    return _S34;
}
float4 four_from_0(int i_5, KernelContext_0 thread* kernelContext_8)
{
    return float4((*kernelContext_8->features_0)[i_5], (*kernelContext_8->features_0)[i_5 + int(1)], (*kernelContext_8->features_0)[i_5 + int(2)], (*kernelContext_8->features_0)[i_5 + int(3)]);
}
ulong CachedHead_octet_at_0(const CachedHead_0 thread* this_3, int position_1, int octet_0)
{
    int index_3;
    if(this_3->is_keys_0)
    {
        index_3 = octet_0 * int(64) + position_1;
    }
    else
    {
        index_3 = position_1 * this_3->blocks_0 * int(4) + octet_0;
    }
    ulong _S35 = this_3->start_0;
    int _S36;
    if(this_3->bytes_0)
    {
        _S36 = int(8);
    }
    else
    {
        _S36 = int(16);
    }
    return _S35 + ulong(index_3 * _S36);
}
int size_bits_0(float x_3)
{
    return (as_type<int>((x_3))) & int(2147483647);
}
bool is_finite_0(float x_4)
{
    return (size_bits_0(x_4)) < int(2139095040);
}
uint to_halves_0(float2 pair_1)
{
    uint2 values_0 = f32tof16_0(pair_1);
    return ((values_0.x) & 65535U) | ((values_0.y) << 16U);
}
uint to_finite_halves_0(float2 pair_2)
{
    bool _S37;
    if(is_finite_0(pair_2.x))
    {
        _S37 = is_finite_0(pair_2.y);
    }
    else
    {
        _S37 = false;
    }
    uint _S38;
    if(_S37)
    {
        _S38 = to_halves_0(clamp(pair_2, float2(int2(int(-65504)) ), float2(int2(int(65504)) )));
    }
    else
    {
        _S38 = 2113961472U;
    }
    return _S38;
}
uint4 to_finite_halves_1(float4 early_0, float4 late_0)
{
    return uint4(to_finite_halves_0(early_0.xy), to_finite_halves_0(early_0.zw), to_finite_halves_0(late_0.xy), to_finite_halves_0(late_0.zw));
}
int size_bits_1(float4 x_5)
{
    return max(max(size_bits_0(x_5.x), size_bits_0(x_5.y)), max(size_bits_0(x_5.z), size_bits_0(x_5.w)));
}
int largest_of_quad_0(int value_3)
{
    int _S39 = (simd_shuffle_xor((value_3), ushort((1U))));
    int _S40 = max(value_3, _S39);
    int _S41 = (simd_shuffle_xor((_S40), ushort((2U))));
    return max(_S40, _S41);
}
float inverse_or_zero_0(float scale_0)
{
    float _S42;
    if(scale_0 > 1.00000000317107685e-30f)
    {
        _S42 = 1.0f / scale_0;
    }
    else
    {
        _S42 = 0.0f;
    }
    return _S42;
}
uint to_bytes_0(int4 four_0)
{
    return uint(((((four_0.x) & int(255)) | (((four_0.y) & int(255)) << 8U)) | (((four_0.z) & int(255)) << 16U)) | ((four_0.w) << 24U));
}
ushort device* CachedHead_scale_at_0(const CachedHead_0 thread* this_4, int position_2, int octet_1)
{
    return (ushort device*)(this_4->start_0 + ulong(this_4->blocks_0 * int(32) * int(64))) + (octet_1 / int(4) * int(64) + position_2);
}
void store_0(const CachedHead_0 thread* head_2, int position_3, int octet_2, KernelContext_0 thread* kernelContext_9)
{
    int _S43 = int(8) * octet_2;
    float4 _S44 = four_from_0(_S43, kernelContext_9);
    float4 _S45 = four_from_0(_S43 + int(4), kernelContext_9);
    if(!head_2->bytes_0)
    {
        ulong _S46 = CachedHead_octet_at_0(head_2, position_3, octet_2);
        *(packed_uint4 device*)_S46 = packed_uint4(to_finite_halves_1(_S44, _S45)) ;
        return;
    }
    int _S47 = largest_of_quad_0(max(size_bits_1(_S44), size_bits_1(_S45)));
    float scale_1 = (as_type<float>((_S47))) / 127.0f;
    float factor_2 = inverse_or_zero_0(scale_1);
    ulong _S48 = CachedHead_octet_at_0(head_2, position_3, octet_2);
    float4 _S49 = float4(factor_2) ;
    *(packed_uint2 device*)_S48 = packed_uint2(uint2(to_bytes_0(int4(round(_S44 * _S49))), to_bytes_0(int4(round(_S45 * _S49))))) ;
    if((octet_2 % int(4)) == int(0))
    {
        ushort device* _S50 = CachedHead_scale_at_0(head_2, position_3, octet_2);
        *_S50 = ushort(to_finite_halves_0(float2(scale_1, 0.0f)));
    }
    return;
}
struct PositionScaleArgs_0
{
    float growth_0;
    int period_0;
    int offset_1;
    bool smooth_0;
};
float scale_at_0(const PositionScaleArgs_0 thread* scale_2, int position_4)
{
    float _S51 = scale_2->growth_0;
    if((scale_2->growth_0) == 0.0f)
    {
        return 1.0f;
    }
    int moved_0 = position_4 + scale_2->offset_1;
    int _S52 = scale_2->period_0;
    int periods_0 = moved_0 / scale_2->period_0;
    bool _S53;
    if(scale_2->smooth_0)
    {
        _S53 = periods_0 > int(0);
    }
    else
    {
        _S53 = false;
    }
    float _S54;
    if(_S53)
    {
        _S54 = float(moved_0) / float(_S52);
    }
    else
    {
        _S54 = float(int(1) + periods_0);
    }
    return 1.0f + _S51 * log(_S54);
}
struct RowInfo_0
{
    int position_5;
    array<int, int(2)> tables_0;
    int source_0;
    int token_0;
};
struct SnapshotInfo_0
{
    int tokens_0;
    ulong slot_0;
};
struct SpanInfo_0
{
    int first_row_0;
    int tokens_1;
    int position_6;
    int snapshot_count_0;
    SnapshotInfo_0 device* snapshots_0;
    ulong slot_1;
};
struct List_0
{
    SpanInfo_0 device* at_0;
    int count_0;
};
struct KvSplit_0
{
    int row_1;
    int position_7;
    int table_0;
    int split_0;
    int first_1;
    int count_1;
};
struct List_1
{
    KvSplit_0 device* at_0;
    int count_0;
};
struct QueryRun_0
{
    int first_row_1;
    int tokens_2;
};
struct List_2
{
    QueryRun_0 device* at_0;
    int count_0;
};
struct Batch_0
{
    int count_2;
    int top_k_0;
    RowInfo_0 device* rows_1;
    ulong device* pages_0;
    List_0 spans_0;
    array<List_1, int(2)> splits_0;
    List_2 runs_0;
};
struct Queries_0
{
    ushort device* data_1;
    int heads_0;
};
struct HeadsArgs_0
{
    Batch_0 device* batch_0;
    int table_1;
    int key_heads_0;
    int value_heads_0;
    array<HeadArgs_0, int(3)> given_2;
    array<CacheArgs_0, int(2)> cache_1;
    Queries_0 queries_0;
    float query_scale_0;
    PositionScaleArgs_0 position_scale_0;
};
[[kernel]] void main_0(uint3 sv_groupthreadid_0 [[thread_position_in_threadgroup]], uint3 block_0 [[threadgroup_position_in_grid]], uint _builtinWaveLaneIndex_0 [[thread_index_in_simdgroup]], uint _builtinWaveLaneCount_0 [[threads_per_simdgroup]], Constants_0 constant* constants_1 [[buffer(0)]])
{
    thread KernelContext_0 kernelContext_10;
    (&kernelContext_10)->constants_0 = constants_1;
    threadgroup array<float, int(640)> features_1;
    (&kernelContext_10)->features_0 = &features_1;
    threadgroup array<float, int(64)> of_subgroup_1;
    (&kernelContext_10)->of_subgroup_0 = &of_subgroup_1;
    uint sv_groupindex_0 = (sv_groupthreadid_0[int(2)] + sv_groupthreadid_0[int(1)]) * 64U + sv_groupthreadid_0[int(0)];
    int3 block_1 = int3(block_0);
    (&kernelContext_10)->_S1 = _builtinWaveLaneIndex_0;
    (&kernelContext_10)->_S2 = _builtinWaveLaneCount_0;
    HeadsArgs_0 device* args_0 = (HeadsArgs_0 device*)constants_1->arguments_0;
    int stored_0 = args_0->key_heads_0 + args_0->value_heads_0;
    int _S55 = block_1.x;
    bool _S56;
    if(_S55 >= (args_0->batch_0->count_2))
    {
        _S56 = true;
    }
    else
    {
        _S56 = (block_1.y) >= (stored_0 + (&args_0->queries_0)->heads_0);
    }
    if(_S56)
    {
        return;
    }
    int _S57 = block_1.y;
    int kind_0;
    if(_S57 < (args_0->key_heads_0))
    {
        kind_0 = int(0);
    }
    else
    {
        if(_S57 < stored_0)
        {
            kind_0 = int(1);
        }
        else
        {
            kind_0 = int(2);
        }
    }
    int i_6;
    if(kind_0 == int(2))
    {
        i_6 = stored_0;
    }
    else
    {
        i_6 = kind_0 * args_0->key_heads_0;
    }
    int head_3 = _S57 - i_6;
    RowInfo_0 device* info_0 = args_0->batch_0->rows_1 + _S55;
    int octets_0 = (&args_0->cache_1[kind_0 % int(2)])->blocks_1 * int(4);
    Team_0 team_3 = Team_x24init_0(sv_groupindex_0, int(64));
    i_6 = sv_groupindex_0;
    for(;;)
    {
        if(i_6 < (int(8) * octets_0))
        {
        }
        else
        {
            break;
        }
        float _S58;
        if(i_6 < ((&args_0->given_2[kind_0])->width_1))
        {
            thread Rows_0 _S59 = (&args_0->given_2[kind_0])->in_0;
            float device* _S60 = row_of_0(&_S59, _S55);
            _S58 = *(_S60 + (head_3 * (&args_0->given_2[kind_0])->width_1 + i_6));
        }
        else
        {
            _S58 = 0.0f;
        }
        (*(&kernelContext_10)->features_0)[i_6] = _S58;
        i_6 = i_6 + int(64);
    }
    if(!(&args_0->given_2[kind_0])->rope_first_0)
    {
        thread Team_0 _S61 = team_3;
        normalize_head_0(&args_0->given_2[kind_0], &_S61, head_3, &kernelContext_10);
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);
    int _S62 = info_0->position_5;
    thread Team_0 _S63 = team_3;
    rotate_head_0(&args_0->given_2[kind_0], &_S63, _S62, &kernelContext_10);
    if((&args_0->given_2[kind_0])->rope_first_0)
    {
        thread Team_0 _S64 = team_3;
        normalize_head_0(&args_0->given_2[kind_0], &_S64, head_3, &kernelContext_10);
    }
    int octet_3;
    if(kind_0 < int(2))
    {
        ulong _S65 = *(args_0->batch_0->pages_0 + (info_0->tables_0[args_0->table_1] + info_0->position_5 / int(64)));
        octet_3 = sv_groupindex_0;
        for(;;)
        {
            if(octet_3 < octets_0)
            {
            }
            else
            {
                break;
            }
            CachedHead_0 _S66 = CachedHead_x24init_0(&args_0->cache_1[kind_0 % int(2)], kind_0 == int(0), _S65, head_3);
            int _S67 = info_0->position_5 % int(64);
            thread CachedHead_0 _S68 = _S66;
            store_0(&_S68, _S67, octet_3, &kernelContext_10);
            octet_3 = octet_3 + int(64);
        }
        return;
    }
    float _S69 = args_0->query_scale_0 * 1.4426950216293335f;
    int _S70 = info_0->position_5;
    thread PositionScaleArgs_0 _S71 = args_0->position_scale_0;
    float _S72 = scale_at_0(&_S71, _S70);
    float _S73 = _S69 * _S72;
    packed_uint4 device* _S74 = (packed_uint4 device*)((ulong)((&args_0->queries_0)->data_1)) + (_S55 * (&args_0->queries_0)->heads_0 + head_3) * octets_0;
    octet_3 = sv_groupindex_0;
    for(;;)
    {
        if(octet_3 < octets_0)
        {
        }
        else
        {
            break;
        }
        packed_uint4 device* _S75 = _S74 + octet_3;
        int _S76 = int(8) * octet_3;
        float4 _S77 = four_from_0(_S76, &kernelContext_10);
        float4 _S78 = float4(_S73) ;
        float4 _S79 = _S77 * _S78;
        float4 _S80 = four_from_0(_S76 + int(4), &kernelContext_10);
        *_S75 = packed_uint4(to_finite_halves_1(_S79, _S80 * _S78)) ;
        octet_3 = octet_3 + int(64);
    }
    return;
}
